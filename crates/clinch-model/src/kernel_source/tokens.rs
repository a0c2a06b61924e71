//! Splits OpenCL C into tokens, and finds matching brackets among them.

pub const ASSIGNMENTS: [&str; 13] =
    ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];
const OTHER_OPERATORS: [&str; 8] = ["==", "!=", "<=", ">=", "->", "&&", "||", "##"];

/// The tokens of a text, before preprocessing.
pub struct Tokens<'a> {
    /// Each directive is a single `#` here.
    pub code: Vec<&'a str>,
    /// The place of each directive in `code`, and its tokens after the `#`.
    pub directives: Vec<(usize, Vec<&'a str>)>,
}

/// Joins each line that ends in a backslash to the next, which a compiler does before all else.
pub fn join_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace("\\\n", "")
}

/// The lines of `rest` must have been joined.
pub fn tokenize(mut rest: &str) -> Tokens<'_> {
    let mut tokens = Tokens { code: Vec::new(), directives: Vec::new() };
    let mut in_directive = false;
    while let Some(first) = rest.chars().next() {
        let (length, kept) = match first {
            '/' if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
            '/' if rest.starts_with("/*") => (rest[2..].find("*/").map_or(rest.len(), |at| at + 4), false),
            '"' | '\'' => (literal_length(rest, first), true),
            _ if first.is_whitespace() => (first.len_utf8(), false),
            _ if is_word_character(first) => {
                (rest.find(|c| !is_word_character(c)).unwrap_or(rest.len()), true)
            }
            _ => {
                let operators =
                    ASSIGNMENTS.iter().chain(&OTHER_OPERATORS).filter(|&&known| rest.starts_with(known));
                (operators.map(|known| known.len()).max().unwrap_or(first.len_utf8()), true)
            }
        };
        let token;
        (token, rest) = rest.split_at(length);
        match tokens.directives.last_mut() {
            _ if first == '\n' => in_directive = false,
            _ if !kept => {}
            Some((_, directive)) if in_directive => directive.push(token),
            _ => {
                in_directive = token == "#";
                tokens.directives.extend(in_directive.then(|| (tokens.code.len(), Vec::new())));
                tokens.code.push(token);
            }
        }
    }
    tokens
}

/// A quote that is never closed, as in `#error don't`, ends with its line.
fn literal_length(text: &str, quote: char) -> usize {
    let mut escaped = false;
    for (at, character) in text.char_indices().skip(1) {
        match character {
            '\n' => return at,
            _ if character == quote && !escaped => return at + 1,
            _ => escaped = character == '\\' && !escaped,
        }
    }
    text.len()
}

/// Whether `token` is a name, a keyword or a number.
pub fn is_word(token: &str) -> bool {
    token.starts_with(is_word_character)
}

/// Whether `token` is a name or a keyword.
pub fn is_name(token: &str) -> bool {
    is_word(token) && !token.starts_with(|c: char| c.is_ascii_digit())
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// 1 for an opening bracket of any kind, -1 for a closing one, and otherwise 0.
pub fn nesting(token: &str) -> i32 {
    i32::from(matches!(token, "(" | "[" | "{")) - i32::from(matches!(token, ")" | "]" | "}"))
}

/// Whether `tokens` close every bracket that they open, and no other.
pub fn is_balanced(tokens: &[&str]) -> bool {
    let add = |depth: i32, token: &&str| Some(depth + nesting(token)).filter(|&depth| depth >= 0);
    tokens.iter().try_fold(0, add) == Some(0)
}

/// If `tokens` starts with the bracket `open`: what lies inside it, and what follows it.
pub fn bracketed<'t, 'a>(tokens: &'t [&'a str], open: &str) -> Option<(&'t [&'a str], &'t [&'a str])> {
    tokens.first().filter(|&&first| first == open)?;
    let end = position_outside_brackets(tokens, |_| true)?;
    Some((&tokens[1..end], &tokens[end + 1..]))
}

/// The first token that is `wanted` and after which no bracket is open.
pub fn position_outside_brackets(tokens: &[&str], wanted: impl Fn(&str) -> bool) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|&token| {
        depth += nesting(token);
        depth == 0 && wanted(token)
    })
}

/// The parts of `tokens` between each `separator` that is inside no bracket.
pub fn split<'t, 'a>(mut tokens: &'t [&'a str], separator: &str) -> Vec<&'t [&'a str]> {
    let mut parts = Vec::new();
    while let Some(at) = position_outside_brackets(tokens, |token| token == separator) {
        parts.push(&tokens[..at]);
        tokens = &tokens[at + 1..];
    }
    parts.push(tokens);
    parts
}

/// What comes before the innermost bracket that is still open at the end of `tokens`, and that bracket.
pub fn enclosing<'t, 'a>(tokens: &'t [&'a str]) -> Option<(&'t [&'a str], &'a str)> {
    let mut depth = 0;
    let at = tokens.iter().rposition(|&token| {
        depth += nesting(token);
        depth > 0
    })?;
    Some((&tokens[..at], tokens[at]))
}
