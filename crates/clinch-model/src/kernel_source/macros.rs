//! The macros of a program, from its text and its build options. None is expanded: it is enough to know which
//! tokens each could bring in.

use std::collections::{HashMap, HashSet};

use super::tokens::{Tokens, is_balanced};

/// Build options that can define macros in ways that are not read here.
const OPAQUE_OPTIONS: [&str; 6] = ["-include", "--include", "-imacros", "-Wp,", "-Xclang", "@"];

/// The directives that have the same effect as the build options.
pub fn directives_for(options: &str) -> String {
    let mut directives = String::new();
    let (mut in_definition, mut words) = (false, words(options).into_iter());
    while let Some(word) = words.next() {
        if let Some(joined) = word.strip_prefix("-D") {
            let definition = if joined.is_empty() { words.next().unwrap_or_default() } else { joined.into() };
            directives += &format!("\n#define {}", definition.replacen('=', " ", 1));
            in_definition = true;
        } else if OPAQUE_OPTIONS.iter().any(|opaque| word.starts_with(opaque)) {
            directives += "\n#include";
            in_definition = false;
        } else if in_definition && !word.starts_with('-') {
            // Drivers differ in where a value with spaces ends, so it counts as going on to the next option.
            directives += &format!(" {word}");
        } else {
            in_definition = false;
        }
    }
    directives + "\n"
}

/// Splits at spaces outside quotes, and drops the quotes.
fn words(options: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for character in options.chars() {
        match (character, words.last_mut()) {
            ('\\', _) => {}
            ('"' | '\'', _) if quote.is_none_or(|open| open == character) => {
                quote = quote.xor(Some(character))
            }
            (_, Some(word)) if !character.is_whitespace() => word.push(character),
            (_, Some(word)) if quote.is_some() => word.push(' '),
            _ => words.push(String::new()),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

pub struct Macros<'t> {
    /// Every definition of each name, with its parameter list. Conditions are not evaluated.
    definitions: HashMap<&'t str, Vec<&'t [&'t str]>>,
    /// Whether a header may define more.
    pub has_header: bool,
}

impl<'t> Macros<'t> {
    pub fn of(tokens: &'t Tokens<'t>) -> Macros<'t> {
        let mut macros = Macros { definitions: HashMap::new(), has_header: false };
        for (_, directive) in &tokens.directives {
            match &directive[..] {
                ["define", name, rest @ ..] => macros.definitions.entry(name).or_default().push(rest),
                ["include" | "include_next" | "import", ..] => macros.has_header = true,
                _ => {}
            }
        }
        macros
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions.contains_key(name)
    }

    /// The definitions of the macros in `tokens`, and of the macros that those use in turn.
    fn reached_from(&self, tokens: &[&'t str]) -> Vec<&'t [&'t str]> {
        let (mut reached, mut seen, mut waiting) = (Vec::new(), HashSet::new(), tokens.to_vec());
        while let Some(token) = waiting.pop() {
            for &definition in
                self.definitions.get(token).filter(|_| seen.insert(token)).into_iter().flatten()
            {
                waiting.extend(definition);
                reached.push(definition);
            }
        }
        reached
    }

    /// The tokens that the macros in `tokens` could bring in.
    pub fn brought_in_by(&self, tokens: &[&'t str]) -> Vec<&'t str> {
        self.reached_from(tokens).concat()
    }

    /// Whether the brackets of `tokens` match in the same way once their macros are expanded.
    pub fn keep_brackets(&self, tokens: &[&'t str]) -> bool {
        self.reached_from(tokens).into_iter().all(is_balanced)
    }
}

/// The stretches of `tokens.code` that each branch of an `#if` covers.
pub fn conditional_branches(tokens: &Tokens) -> Vec<std::ops::Range<usize>> {
    let (mut branches, mut open) = (Vec::new(), Vec::new());
    for (at, directive) in &tokens.directives {
        let kind = directive.first().copied().unwrap_or("");
        if kind.starts_with("el") || kind == "endif" {
            branches.extend(open.pop().map(|start| start..*at));
        }
        if kind.starts_with("el") || kind.starts_with("if") {
            open.push(*at);
        }
    }
    branches
}
