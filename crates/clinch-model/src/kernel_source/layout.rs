//! The sizes of a program's own types, where its text leaves no doubt.

use std::collections::HashMap;

use super::macros::conditional_branches;
use super::tokens::{Tokens, bracketed, is_name, nesting, position_outside_brackets, split};
use super::types::{is_qualifier, size_of_type};

/// Types and macros that refer to each other more deeply than this are taken to refer to themselves.
const DEEPEST: usize = 16;

#[derive(Clone, Copy)]
pub struct Layout {
    pub size: usize,
    alignment: usize,
    /// Whether it has bytes that belong to no scalar.
    pub has_padding: bool,
}

/// What a name stands for. `None` if it is defined twice, under a condition, or in a way that is not read here.
type Definitions<'t> = HashMap<&'t str, Option<&'t [&'t str]>>;

pub struct Layouts<'t> {
    macros: Definitions<'t>,
    /// What follows the word `typedef`.
    aliases: Definitions<'t>,
    /// From the word `struct` or `union` to the closing brace.
    tags: Definitions<'t>,
}

fn define<'t>(known: &mut Definitions<'t>, name: &'t str, definition: Option<&'t [&'t str]>) {
    known.entry(name).and_modify(|first| *first = None).or_insert(definition);
}

impl<'t> Layouts<'t> {
    /// `None` if a header or a pragma could change any layout.
    pub fn of(tokens: &'t Tokens<'t>) -> Option<Layouts<'t>> {
        let mut layouts = Layouts { macros: HashMap::new(), aliases: HashMap::new(), tags: HashMap::new() };
        let mut conditions = 0;
        for (at, directive) in &tokens.directives {
            match &directive[..] {
                ["include" | "include_next" | "import", ..] | ["pragma", "pack", ..] => return None,
                ["define", _, rest @ ..] if rest.contains(&"_Pragma") => return None,
                // What comes before a macro has the word in its other meaning.
                ["define", name, rest @ ..] => define(
                    &mut layouts.macros,
                    name,
                    Some(rest).filter(|_| conditions == 0 && !tokens.code[..*at].contains(name)),
                ),
                ["undef", name] => define(&mut layouts.macros, name, None),
                ["if" | "ifdef" | "ifndef", ..] => conditions += 1,
                ["endif", ..] => conditions -= 1,
                _ => {}
            }
        }
        let (code, branches, mut depth) = (&tokens.code, conditional_branches(tokens), 0);
        for (at, &token) in code.iter().enumerate() {
            // An attribute may come first, or a macro that stands for one.
            let begins = || matches!(code[..at].last(), None | Some(&";" | &"}" | &"#" | &"typedef"));
            let is_sure = || begins() && depth == 0 && !branches.iter().any(|branch| branch.contains(&at));
            match (token, &code[at + 1..]) {
                ("_Pragma", _) => return None,
                ("typedef", rest) => {
                    let declaration = &rest[..position_outside_brackets(rest, |token| token == ";")?];
                    if let Some(name) = declaration.last().filter(|name| is_name(name)) {
                        define(
                            &mut layouts.aliases,
                            name,
                            Some(&declaration[..declaration.len() - 1]).filter(|_| is_sure()),
                        );
                    }
                }
                ("struct" | "union", [name, rest @ ..]) if is_name(name) => {
                    if let Some((_, after)) = bracketed(rest, "{") {
                        // An attribute may follow, or a macro that stands for one.
                        let is_plain = after.first() == Some(&";")
                            || (at > 0 && code[at - 1] == "typedef" && after.get(1) == Some(&";"));
                        let is_plain = is_plain && !layouts.macros.contains_key(after[0]);
                        define(
                            &mut layouts.tags,
                            name,
                            Some(&code[at..code.len() - after.len()]).filter(|_| is_plain && is_sure()),
                        );
                    }
                }
                _ => {}
            }
            depth += nesting(token);
        }
        Some(layouts)
    }

    /// Of the type that `words` spell, as in `unsigned int`, `real` or `struct { ... }`.
    pub fn of_type(&self, words: &[&'t str], depth: usize) -> Option<Layout> {
        let depth = (depth < DEEPEST).then_some(depth + 1)?;
        let start = words.iter().position(|word| !is_qualifier(word))?;
        match &words[start..] {
            [name] if self.macros.contains_key(name) => self.of_type(self.macros[name]?, depth),
            [name] if self.aliases.contains_key(name) => self.of_type(self.aliases[name]?, depth),
            [first, rest @ ..]
                if [*first].iter().chain(rest.first()).any(|word| self.macros.contains_key(word)) =>
            {
                None
            }
            ["struct" | "union", name] => self.of_type((*self.tags.get(name)?)?, depth),
            [kind @ ("struct" | "union"), rest @ ..] => {
                let (members, after) = bracketed(rest, "{").or_else(|| bracketed(rest.get(1..)?, "{"))?;
                after.is_empty().then(|| self.of_members(members, *kind == "union", depth))?
            }
            ["unsigned" | "signed"] => self.of_type(&["int"], depth),
            ["unsigned" | "signed", name] | [name] => size_of_type(name).map(|size| Layout {
                size,
                alignment: size,
                has_padding: name.ends_with('3'),
            }),
            _ => None,
        }
    }

    fn of_members(&self, members: &[&'t str], is_union: bool, depth: usize) -> Option<Layout> {
        let mut whole = Layout { size: 0, alignment: 1, has_padding: false };
        for declaration in split(members, ";").into_iter().filter(|it| !it.is_empty()) {
            let mut member = None;
            for declarator in split(declaration, ",") {
                let (words, count) = self.without_subscripts(declarator)?;
                let (_, words) = words
                    .split_last()
                    .filter(|(name, _)| is_name(name) && !self.macros.contains_key(*name))?;
                let own = match member {
                    None => *member.insert(self.of_type(words, depth)?),
                    Some(first) => Some(first).filter(|_| words.is_empty())?,
                };
                let start = if is_union { 0 } else { whole.size.checked_next_multiple_of(own.alignment)? };
                whole.has_padding |= own.has_padding || start > whole.size;
                whole.size = whole.size.max(start.checked_add(own.size.checked_mul(count)?)?);
                whole.alignment = whole.alignment.max(own.alignment);
            }
        }
        let size = whole.size.checked_next_multiple_of(whole.alignment).filter(|&size| size > 0)?;
        Some(Layout { size, has_padding: whole.has_padding || size > whole.size, ..whole })
    }

    /// What comes before the subscripts of a declarator, and how many elements they make.
    fn without_subscripts<'d>(&self, mut declarator: &'d [&'t str]) -> Option<(&'d [&'t str], usize)> {
        let mut count = 1usize;
        while let [rest @ .., "[", length, "]"] = declarator {
            let digits = match self.macros.get(length).copied() {
                Some(Some([digits] | ["(", digits, ")"])) => digits,
                _ => length,
            };
            // A leading zero would make it octal.
            (declarator, count) =
                (rest, count.checked_mul(digits.parse().ok().filter(|_| !digits.starts_with('0'))?)?);
        }
        Some((declarator, count))
    }
}
