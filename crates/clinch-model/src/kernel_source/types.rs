//! Which types and members are arrays. An array that is not indexed to its last dimension gives an address, and
//! a kernel can write through that later.

use std::collections::HashMap;

use super::macros::Macros;
use super::tokens::{bracketed, is_name, position_outside_brackets, split};

const SCALARS: [&str; 17] = [
    "bool",
    "char",
    "uchar",
    "short",
    "ushort",
    "int",
    "uint",
    "long",
    "ulong",
    "half",
    "float",
    "double",
    "size_t",
    "ptrdiff_t",
    "void",
    "signed",
    "unsigned",
];
const QUALIFIERS: [&str; 7] = ["global", "local", "constant", "private", "const", "volatile", "restrict"];

/// How many subscripts lead from an object to a plain value. `None` for a pointer, or if the text does not say.
pub type Dimensions = Option<usize>;

/// Whether `word` is a scalar or vector type of the language.
pub fn is_built_in_type(word: &str) -> bool {
    SCALARS.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit()))
}

/// The bytes of a scalar or vector type of the language, if they are the same on every device.
pub fn size_of_type(word: &str) -> Option<usize> {
    let scalar = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let bytes = match scalar {
        "char" | "uchar" => 1,
        "short" | "ushort" | "half" => 2,
        "int" | "uint" | "float" => 4,
        "long" | "ulong" | "double" => 8,
        _ => return None,
    };
    match &word[scalar.len()..] {
        "" => Some(bytes),
        "2" => Some(2 * bytes),
        "3" | "4" => Some(4 * bytes),
        "8" => Some(8 * bytes),
        "16" => Some(16 * bytes),
        _ => None,
    }
}

pub fn is_qualifier(word: &str) -> bool {
    QUALIFIERS.contains(&word.trim_matches('_'))
}

/// Whether `word` selects from a vector, as `xy`, `s3` and `lo` do.
pub fn is_component(word: &str) -> bool {
    let numbered = word.strip_prefix(['s', 'S']).filter(|digits| !digits.is_empty());
    matches!(word, "lo" | "hi" | "even" | "odd")
        || word.chars().all(|c| "xyzw".contains(c))
        || numbered.is_some_and(|digits| digits.chars().all(|c| c.is_ascii_hexdigit()))
}

pub struct Types<'t> {
    macros: &'t Macros<'t>,
    aliases: HashMap<&'t str, Dimensions>,
    /// The members of all structs together. A name that they declare in different ways is unknown.
    members: HashMap<&'t str, Dimensions>,
}

impl<'t> Types<'t> {
    pub fn of(code: &'t [&'t str], macros: &'t Macros<'t>) -> Types<'t> {
        let mut types = Types { macros, aliases: HashMap::new(), members: HashMap::new() };
        for at in 0..code.len() {
            let rest = &code[at + 1..];
            match code[at] {
                "typedef" => {
                    let end = position_outside_brackets(rest, |token| token == ";").unwrap_or(0);
                    let declared = types.declared_by(&rest[..end]);
                    enter(&mut types.aliases, declared);
                }
                "struct" | "union" => {
                    for declaration in split(members_in(rest), ";") {
                        let declared = types.declared_by(declaration);
                        enter(&mut types.members, declared);
                    }
                }
                _ => {}
            }
        }
        types
    }

    pub fn of_member(&self, name: &str) -> Dimensions {
        let component = || is_component(name).then_some(0);
        self.members.get(name).copied().unwrap_or_else(component).filter(|_| !self.macros.defines(name))
    }

    /// Of the type that `words` spell, as in `global const row`.
    pub fn of_type(&self, words: &[&'t str]) -> Dimensions {
        let expanded = [words, &self.macros.brought_in_by(words)].concat();
        let mut most = 0;
        for (at, &word) in expanded.iter().enumerate() {
            let is_tag = |word| matches!(word, "struct" | "union" | "enum");
            let plain = is_built_in_type(word) || is_qualifier(word) || self.macros.defines(word);
            if !(plain || is_tag(word) || at > 0 && is_tag(expanded[at - 1])) {
                most = most.max((*self.aliases.get(word)?)?);
            }
        }
        Some(most)
    }

    /// The names in a declaration such as `float mass, position[3]`.
    fn declared_by(&self, declaration: &[&'t str]) -> Vec<(&'t str, Dimensions)> {
        let declaration = outline(declaration);
        let expanded = [&declaration[..], &self.macros.brought_in_by(&declaration)].concat();
        // With brackets, or a macro that declares, any word may be the name of an array or a pointer.
        let in_macros = &expanded[declaration.len()..];
        if expanded.contains(&"(") || in_macros.iter().any(|token| !is_name(token)) {
            let names = expanded.iter().filter(|word| is_name(word));
            return names.map(|&name| (name, None)).collect();
        }
        let mut base = None;
        let mut declared = Vec::new();
        for declarator in declaration.split(|&token| token == ",") {
            let subscripts = declarator.iter().rev().take_while(|&&token| token == "[").count();
            let Some((&name, words)) = declarator[..declarator.len() - subscripts].split_last() else {
                continue;
            };
            let own = self.of_type(words);
            let dimensions = own.and(*base.get_or_insert(own)).filter(|_| is_name(name));
            declared.push((name, dimensions.map(|dimensions| dimensions + subscripts)));
        }
        declared
    }
}

fn enter<'t>(known: &mut HashMap<&'t str, Dimensions>, declared: Vec<(&'t str, Dimensions)>) {
    for (name, dimensions) in declared {
        let entry = known.entry(name).or_insert(dimensions);
        *entry = entry.filter(|_| *entry == dimensions);
    }
}

/// What is between the braces, if `tokens` is what follows `struct` in a definition.
fn members_in<'t>(mut tokens: &'t [&'t str]) -> &'t [&'t str] {
    loop {
        tokens = match tokens {
            ["__attribute__", rest @ ..] => bracketed(rest, "(").map_or(rest, |(_, rest)| rest),
            [word, rest @ ..] if is_name(word) => rest,
            _ => return bracketed(tokens, "{").map_or(&[], |(members, _)| members),
        };
    }
}

/// A declaration without attributes and directives. A subscript becomes `[`, and a list of members a tag.
fn outline<'t>(mut tokens: &[&'t str]) -> Vec<&'t str> {
    let mut outline = Vec::new();
    while let [first, rest @ ..] = tokens {
        let (skipped, kept) = match *first {
            "__attribute__" => (bracketed(rest, "("), None),
            "#" => (None, None),
            "[" => (bracketed(tokens, "["), Some("[")),
            "{" => {
                let unnamed = matches!(outline.last(), Some(&"struct" | &"union" | &"enum"));
                (bracketed(tokens, "{"), unnamed.then_some("unnamed"))
            }
            token => (None, Some(token)),
        };
        outline.extend(kept);
        tokens = skipped.map_or(rest, |(_, rest)| rest);
    }
    outline
}
