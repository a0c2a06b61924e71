//! What a kernel's source text shows about its pointer parameters.
//!
//! This is no compiler: it sees tokens, before preprocessing. It answers only where the text is plain, and
//! otherwise says that the kernel may write.

use crate::history::Effect;

const ASSIGNMENTS: [&str; 13] =
    ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];
const COMPARISONS: [&str; 7] = ["==", "!=", "<=", ">=", "->", "&&", "||"];
const CONTROL: [&str; 11] = ["if", "for", "while", "do", "switch", "goto", "return", "?", "&&", "||", "#"];
const UNEVALUATED: [&str; 4] = ["sizeof", "vec_step", "typeof", "__typeof__"];

/// What the kernel called `name` does through each of its parameters. `None` unless `source` plainly defines it once.
pub fn parameter_effects(source: &str, _options: &str, name: &str) -> Option<Vec<Effect>> {
    let (code, macros) = tokenize(source);
    let mut definitions =
        (1..code.len()).filter(|&at| code[at] == name && code[at - 1] != "#").filter_map(|at| {
            let (parameters, rest) = bracketed(&code[at + 1..], "(", ")")?;
            Some((parameters, bracketed(rest, "{", "}")?.0))
        });
    let (parameters, body) = definitions.next().filter(|_| definitions.next().is_none())?;
    let is_macro = |token: &str| macros.iter().any(|line| line.get(1) == Some(&token));
    if parameters.contains(&"#") || is_macro(name) {
        return None;
    }
    let effect = |parameter: &[&str]| {
        let star = parameter.iter().position(|&token| token == "*");
        let (Some(star), Some(&name)) = (star, parameter.last()) else { return Effect::MayWrite };
        let promised =
            parameter[..star].iter().any(|token| matches!(*token, "const" | "constant" | "__constant"));
        let hidden = macros.iter().flatten().any(|&token| token == name);
        let uses = (0..body.len()).filter(|&at| body[at] == name).map(|at| use_at(body, at, &is_macro));
        match uses.max().unwrap_or(Effect::Read) {
            _ if promised => Effect::Read,
            Effect::Read if hidden => Effect::MayWrite,
            effect => effect,
        }
    };
    Some(parameters.split(|&token| token == ",").map(effect).collect())
}

/// What the mention of a pointer at `body[at]` does.
fn use_at(body: &[&str], at: usize, is_macro: &impl Fn(&str) -> bool) -> Effect {
    let (mut before, mut after) = (&body[..at], &body[at + 1..]);
    let callee = enclosing_call(before);
    if matches!(before.last(), Some(&"." | &"->")) || callee.is_some_and(|name| UNEVALUATED.contains(&name)) {
        return Effect::Read;
    }
    if !matches!(after.first(), Some(&"[" | &"->")) {
        match before {
            _ if callee.is_some_and(|name| name.starts_with("vload")) => return Effect::Read,
            // After a word, the star may declare another variable of the same name.
            [.., word, "*"] if is_word(word) && *word != "return" => return Effect::MayWrite,
            [rest @ .., "*"] => before = rest,
            _ => return Effect::MayWrite,
        }
    }
    let statement_start = matches!(before.last(), None | Some(&";"));
    loop {
        after = match after {
            ["." | "->", _, rest @ ..] | [")", rest @ ..] => rest,
            _ => match bracketed(after, "[", "]") {
                Some((_, rest)) => rest,
                None => break,
            },
        };
    }
    let prefix = before.iter().rev().find(|&&token| token != "(");
    let assigned = after.first().is_some_and(|token| ASSIGNMENTS.contains(token));
    if assigned && statement_start && !before.iter().any(|token| CONTROL.contains(token) || is_macro(token)) {
        // `*p++` moves the pointer and writes nothing.
        let moves_pointer = body.get(at + 1).is_some_and(|token| matches!(*token, "++" | "--"));
        if moves_pointer { Effect::MayWrite } else { Effect::Write }
    } else if assigned || matches!(prefix, Some(&"&" | &"++" | &"--")) || callee.is_some_and(is_macro) {
        Effect::MayWrite
    } else {
        Effect::Read
    }
}

/// The word before the innermost bracket that is still open at the end of `before`.
fn enclosing_call<'a>(before: &[&'a str]) -> Option<&'a str> {
    let mut depth = 0;
    for (at, &token) in before.iter().enumerate().rev() {
        match token {
            ";" | "{" | "}" => break,
            ")" => depth += 1,
            "(" if depth > 0 => depth -= 1,
            "(" if at > 0 && is_word(before[at - 1]) => return Some(before[at - 1]),
            _ => {}
        }
    }
    None
}

/// If `tokens` starts with `open`: what lies between it and its `close`, and what follows.
fn bracketed<'t, 'a>(
    tokens: &'t [&'a str],
    open: &str,
    close: &str,
) -> Option<(&'t [&'a str], &'t [&'a str])> {
    tokens.first().filter(|&&first| first == open)?;
    let mut depth = 0;
    let end = tokens.iter().position(|&token| {
        depth += i32::from(token == open) - i32::from(token == close);
        depth == 0
    })?;
    Some((&tokens[1..end], &tokens[end + 1..]))
}

fn is_word(token: &str) -> bool {
    token.starts_with(is_word_character)
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The tokens of the code, where each directive is a single `#`, and the tokens of each `#define`.
fn tokenize(mut rest: &str) -> (Vec<&str>, Vec<Vec<&str>>) {
    let (mut code, mut directives) = (Vec::new(), Vec::<Vec<&str>>::new());
    let mut in_directive = false;
    while let Some(first) = rest.chars().next() {
        let through =
            |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let (length, kept) = match first {
            '/' if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
            '/' if rest.starts_with("/*") => (through(2, "*/"), false),
            '\\' => (through(1, "\n"), false),
            '"' => (through(1, "\""), false),
            _ if first.is_whitespace() => (first.len_utf8(), false),
            _ if is_word_character(first) => {
                (rest.find(|c| !is_word_character(c)).unwrap_or(rest.len()), true)
            }
            _ => {
                let operators =
                    ASSIGNMENTS.iter().chain(&COMPARISONS).filter(|&&known| rest.starts_with(known));
                (operators.map(|known| known.len()).max().unwrap_or(first.len_utf8()), true)
            }
        };
        let token;
        (token, rest) = rest.split_at(length);
        match directives.last_mut() {
            _ if first == '\n' => in_directive = false,
            _ if !kept => {}
            Some(directive) if in_directive => directive.push(token),
            _ => {
                code.push(token);
                in_directive = token == "#";
                directives.extend(in_directive.then(Vec::new));
            }
        }
    }
    directives.retain(|line| line.first() == Some(&"define"));
    (code, directives)
}
