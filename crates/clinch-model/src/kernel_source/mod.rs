//! What a kernel's source text shows about its parameters.
//!
//! This is no compiler: it sees tokens, before preprocessing, and it opens no header. It says that a kernel only
//! reads, or that it surely writes, only where the text leaves no doubt. Otherwise the kernel may write.

mod layout;
mod macros;
mod tokens;
mod types;

use std::collections::HashSet;

use crate::history::Effect;
use layout::Layouts;
use macros::Macros;
use tokens::{ASSIGNMENTS, Tokens, bracketed, enclosing, is_balanced, is_name, is_word, split};
pub use types::size_of_type;
use types::{Dimensions, Types, is_built_in_type, is_component, is_qualifier};

/// After one of these, a store may be skipped.
const CONTROL: [&str; 11] = ["if", "for", "while", "do", "switch", "goto", "return", "?", "&&", "||", "#"];
const OTHER_KEYWORDS: [&str; 5] = ["else", "case", "default", "break", "continue"];
const UNEVALUATED: [&str; 4] = ["sizeof", "vec_step", "typeof", "__typeof__"];
const WORK_ITEM_FUNCTIONS: [&str; 8] = [
    "get_global_id",
    "get_global_size",
    "get_global_offset",
    "get_local_id",
    "get_local_size",
    "get_group_id",
    "get_num_groups",
    "get_work_dim",
];

/// What the kernel called `name` does through each of its parameters, when `source` is built with `options`.
/// `None` unless `source` plainly defines it once.
pub fn parameter_effects(source: &str, options: &str, name: &str) -> Option<Vec<Effect>> {
    let text = macros::directives_for(options) + &tokens::join_lines(source);
    let tokens = tokens::tokenize(&text);
    let macros = Macros::of(&tokens);
    let (parameters, body) = definition(&tokens, &macros, name)?;
    let parameters = split(parameters, ",");
    let kernel = Kernel {
        body,
        from_macros: macros.brought_in_by(body).into_iter().collect(),
        variables: variables(&parameters, body),
        has_references: options.to_lowercase().contains("c++"),
        types: Types::of(&tokens.code, &macros),
        macros: &macros,
    };
    Some(parameters.iter().map(|parameter| kernel.effect(parameter)).collect())
}

/// What the source shows about the type of one parameter, and about its use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shown {
    /// The bytes of its type, or for a pointer, of what it points to.
    pub size: Option<usize>,
    /// Whether some of those belong to no scalar.
    pub has_padding: bool,
    /// Whether the kernel mentions it, and only before a subscript or an arrow.
    pub is_plain_array: bool,
    /// Whether the kernel has no branch or loop, and subscripts it with `get_global_id(0)`.
    pub is_always_used: bool,
}

/// That for each parameter of the kernel called `name`, whose types a driver has given as `type_names`.
pub fn parameter_types(source: &str, options: &str, name: &str, type_names: &[&str]) -> Vec<Shown> {
    let text = macros::directives_for(options) + &tokens::join_lines(source);
    let tokens = tokens::tokenize(&text);
    let macros = Macros::of(&tokens);
    let layouts = Layouts::of(&tokens).filter(|_| !options.to_lowercase().contains("c++"));
    let kernel = definition(&tokens, &macros, name).map(|(parameters, body)| (split(parameters, ","), body));
    let show = |(index, type_name): (usize, &&str)| {
        let words: Vec<_> = type_name.strip_suffix('*').unwrap_or(type_name).split_whitespace().collect();
        let built_in = size_of_type(&words.concat()).map(|size| (size, words.concat().ends_with('3')));
        let layout =
            built_in.or_else(|| layouts.as_ref()?.of_type(&words, 0).map(|it| (it.size, it.has_padding)));
        let mut shown = Shown {
            size: layout.map(|it| it.0),
            has_padding: layout.is_some_and(|it| it.1),
            ..Shown::default()
        };
        if let Some((parameters, body)) = kernel.as_ref().filter(|it| it.0.len() == type_names.len()) {
            let (name, from_macros) = (parameters[index].last(), macros.brought_in_by(body));
            let mut mentions = (0..body.len()).filter(|&at| Some(&body[at]) == name).peekable();
            let is_indexed =
                |at: usize| body[..at].last() != Some(&"&") && matches!(body.get(at + 1), Some(&"[" | &"->"));
            shown.is_plain_array = mentions.peek().is_some() && mentions.all(is_indexed);
            shown.is_always_used = name.is_some_and(|name| is_indexed_by_item(body, name))
                && !macros.has_header
                && !body.iter().chain(&from_macros).any(|token| CONTROL.contains(token));
        }
        shown
    };
    type_names.iter().enumerate().map(show).collect()
}

/// Whether `body` has `name[get_global_id(0)]`, perhaps by way of a variable that is set to that and never changed.
fn is_indexed_by_item(body: &[&str], name: &str) -> bool {
    let holds_item = |variable: &str| {
        let is_changed = |at: &usize| {
            body.get(at + 1).is_some_and(|next| ASSIGNMENTS.contains(next))
                || matches!(body[..*at].last(), Some(&"&" | &"++" | &"--"))
        };
        let changes: Vec<_> = (0..body.len()).filter(|&at| body[at] == variable).filter(is_changed).collect();
        matches!(changes[..], [at] if matches!(body[at + 1..], ["=", "get_global_id", "(", "0", ")", ";" | ",", ..]))
    };
    (0..body.len()).filter(|&at| body[at] == name).any(|at| match body[at + 1..] {
        ["[", "get_global_id", "(", "0", ")", "]", ..] => true,
        ["[", variable, "]", ..] => holds_item(variable),
        _ => false,
    })
}

/// Whether `source` declares a variable that keeps its value from one launch to the next.
pub fn has_variables(source: &str) -> bool {
    let text = tokens::join_lines(source);
    let code: Vec<_> = tokens::tokenize(&text).code.into_iter().filter(|&token| token != "#").collect();
    let is_variable = |declaration: &[&str]| {
        let head = split(declaration, "=")[0];
        let is_harmless = head
            .iter()
            .any(|word| matches!(*word, "typedef" | "constant" | "__constant" | "const" | "(" | "sampler_t"));
        !is_harmless && !matches!(head, [] | [_] | ["struct" | "union" | "enum", _] | [.., "}"])
    };
    let (mut start, mut depth) = (0, 0);
    code.iter().enumerate().any(|(at, &token)| {
        depth += tokens::nesting(token);
        let is_function_end = depth == 0
            && token == "}"
            && code[start..at]
                .split(|&it| it == "{")
                .next()
                .is_some_and(|head| head.last() == Some(&")") && !head.contains(&"typedef"));
        match token {
            "static" if depth > 0 => code[at..].split(|&it| it == ";").next().is_some_and(is_variable),
            ";" if depth == 0 => is_variable(&code[std::mem::replace(&mut start, at + 1)..at]),
            _ => {
                start = if is_function_end { at + 1 } else { start };
                false
            }
        }
    })
}

/// The parameter list and the body of the function called `name`.
fn definition<'t>(
    tokens: &'t Tokens<'t>,
    macros: &Macros<'t>,
    name: &str,
) -> Option<(&'t [&'t str], &'t [&'t str])> {
    let code = &tokens.code;
    let mentions: Vec<usize> = (0..code.len()).filter(|&at| code[at] == name).collect();
    let mut definitions = mentions.iter().filter_map(|&at| {
        let (parameters, rest) = bracketed(&code[at + 1..], "(")?;
        let (body, rest) = bracketed(rest, "{")?;
        Some((at..code.len() - rest.len(), parameters, body))
    });
    let (place, parameters, body) = definitions.next().filter(|_| definitions.next().is_none())?;
    if parameters.contains(&"#") || macros.defines(name) || !macros.keep_brackets(&code[place.clone()]) {
        return None;
    }
    let branches = macros::conditional_branches(tokens);
    // With a bracket that only one branch has, the body may end somewhere else.
    let mut inner = branches.iter().filter(|branch| place.contains(&branch.start));
    if !inner.all(|branch| is_balanced(&code[branch.clone()])) {
        return None;
    }
    // A definition under `#if` may be left out in favour of one that a header or a macro makes.
    let has_rival = || {
        let made_by_macro = macros.brought_in_by(code).iter().any(|&token| token == name || token == "##");
        macros.has_header || mentions.len() > 1 || made_by_macro
    };
    let conditional = branches.iter().any(|branch| branch.contains(&place.start));
    (!(conditional && has_rival())).then_some((parameters, body))
}

/// The names of the parameters, and of the variables of built-in types.
fn variables<'t>(parameters: &[&[&'t str]], body: &[&'t str]) -> HashSet<&'t str> {
    let declared = body.windows(2).filter(|pair| is_built_in_type(pair[0])).map(|pair| pair[1]);
    parameters.iter().filter_map(|parameter| parameter.last().copied()).chain(declared).collect()
}

struct Kernel<'t> {
    body: &'t [&'t str],
    /// The tokens that known macros could add to the body.
    from_macros: HashSet<&'t str>,
    variables: HashSet<&'t str>,
    /// In C++ for OpenCL, whatever looks like a load may bind a reference.
    has_references: bool,
    macros: &'t Macros<'t>,
    types: Types<'t>,
}

impl<'t> Kernel<'t> {
    fn effect(&self, parameter: &[&'t str]) -> Effect {
        let star = parameter.iter().position(|&token| token == "*");
        let (Some(star), Some(&name)) = (star, parameter.last()) else { return Effect::MayWrite };
        let promises =
            |word: &&str| matches!(*word, "const" | "constant" | "__constant") && !self.macros.defines(word);
        if parameter[..star].iter().any(promises) {
            return Effect::Read;
        }
        let between = parameter.get(star + 1..parameter.len() - 1);
        let plain = between.is_some_and(|words| self.types.of_type(words) == Some(0));
        if !plain || !is_name(name) || self.macros.defines(name) {
            return Effect::MayWrite;
        }
        let element = self.types.of_type(&parameter[..star]);
        let mentions = (0..self.body.len()).filter(|&at| self.body[at] == name);
        let shown = mentions.map(|at| self.use_at(at, element)).max().unwrap_or(Effect::Read);
        if shown == Effect::Read && self.may_hide_mention_of(name) { Effect::MayWrite } else { shown }
    }

    fn may_hide_mention_of(&self, name: &str) -> bool {
        let mut tokens = self.body.iter().chain(&self.from_macros);
        self.from_macros.contains(name)
            || self.from_macros.contains("##")
            || tokens.any(|token| self.may_come_from_header(token))
    }

    fn may_come_from_header(&self, token: &str) -> bool {
        let known = || {
            [&CONTROL[..], &OTHER_KEYWORDS, &UNEVALUATED, &WORK_ITEM_FUNCTIONS].concat().contains(&token)
                || is_built_in_type(token)
                || is_qualifier(token)
                || is_component(token)
                || self.variables.contains(token)
                || self.macros.defines(token)
        };
        self.macros.has_header && (token == "#" || is_name(token) && !known())
    }

    /// Whether `token` could turn a load beside it, or in its brackets, into a store.
    fn may_rewrite(&self, token: &str) -> bool {
        // The compiler's own forms, such as `asm volatile (...)` and `_Generic (...)`, can assign too.
        matches!(token, "#" | "asm" | "volatile") || token.starts_with('_') || self.macros.defines(token)
    }

    /// What the mention of a pointer at `body[at]` does. It points at objects with the dimensions `element`.
    fn use_at(&self, at: usize, element: Dimensions) -> Effect {
        let (mut before, after) = (&self.body[..at], &self.body[at + 1..]);
        let calls = enclosing_calls(before);
        if calls.iter().any(|callee| !UNEVALUATED.contains(callee) && self.may_rewrite(callee)) {
            return Effect::MayWrite;
        }
        if matches!(before.last(), Some(&"." | &"->")) || calls.iter().any(|name| UNEVALUATED.contains(name))
        {
            return Effect::Read;
        }
        let mut dimensions = element.map(|element| element + 1);
        if !matches!(after.first(), Some(&"[" | &"->")) {
            match before {
                [.., ","] if calls.first().is_some_and(|name| is_vector_load(name)) => return Effect::Read,
                // After a word, the star may declare another variable of the same name.
                [.., word, "*"] if is_word(word) && *word != "return" => return Effect::MayWrite,
                // `*p++` moves the pointer and writes nothing.
                _ if matches!(after.first(), Some(&"++" | &"--")) => return Effect::MayWrite,
                [rest @ .., "*"] => (before, dimensions) = (rest, element),
                _ => return Effect::MayWrite,
            }
        }
        let Some(after) = self.after_value(after, dimensions) else { return Effect::MayWrite };
        let next = after.first().copied().unwrap_or(";");
        if ASSIGNMENTS.contains(&next) {
            return if self.always_runs(before, self.body[at]) { Effect::Write } else { Effect::MayWrite };
        }
        let opened = before.iter().rev().take_while(|&&token| token == "(").count();
        let previous = head_of_last_operand(&before[..before.len() - opened]).unwrap_or(";");
        let changed =
            matches!(previous, "&" | "++" | "--") || self.may_rewrite(previous) || self.may_rewrite(next);
        if changed || self.has_references { Effect::MayWrite } else { Effect::Read }
    }

    /// Skips subscripts and members. `None` unless they end at a plain value inside the object.
    fn after_value(&self, mut after: &'t [&'t str], mut dimensions: Dimensions) -> Option<&'t [&'t str]> {
        loop {
            let left = dimensions?;
            (after, dimensions) = match after {
                ["." | "->", member, rest @ ..] => (rest, self.types.of_member(member)),
                [")", rest @ ..] if left == 0 => (rest, dimensions),
                _ => match bracketed(after, "[") {
                    // A vector can have a subscript too.
                    Some((_, rest)) => (rest, Some(left.saturating_sub(1))),
                    None => return (left == 0).then_some(after),
                },
            };
        }
    }

    /// Whether a store through `pointer` that follows `before` runs in every work-item, on the kernel's argument.
    fn always_runs(&self, before: &[&'t str], pointer: &str) -> bool {
        let from_macros = self.macros.brought_in_by(before);
        let may_branch = |token: &&str| CONTROL.contains(token) || self.may_come_from_header(token);
        // In an inner block the name may be another variable's.
        matches!(before.last(), None | Some(&";"))
            && is_balanced(before)
            && !before.iter().chain(&from_macros).any(may_branch)
            && !from_macros.iter().any(|&token| token == pointer || token == "##")
            && !before.windows(2).any(|pair| pair == [pointer, "="] || pair == ["&", pointer])
    }
}

/// The name before each round bracket that is still open at the end of `before`, innermost first.
fn enclosing_calls<'t>(mut before: &[&'t str]) -> Vec<&'t str> {
    let mut calls = Vec::new();
    while let Some((outside, bracket)) = enclosing(before) {
        calls.extend(head_of_last_operand(outside).filter(|&head| bracket == "(" && is_name(head)));
        before = outside;
    }
    calls
}

/// The last token, or for tokens that end in a call such as `NAME(a, b)`, that name.
fn head_of_last_operand<'t>(tokens: &[&'t str]) -> Option<&'t str> {
    match tokens {
        [inside @ .., ")"] => enclosing(inside)?.0.last().copied().filter(|word| is_name(word)).or(Some(")")),
        _ => tokens.last().copied(),
    }
}

fn is_vector_load(name: &str) -> bool {
    matches!(name.trim_end_matches(|c: char| c.is_ascii_digit()), "vload" | "vload_half" | "vloada_half")
}
