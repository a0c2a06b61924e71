//! The files that a program's source may include.

use sha2::{Digest, Sha256};
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// Past this many files, the program is built from source every time.
const MOST_FILES: usize = 1000;

pub(super) enum Includes {
    None,
    /// A hash of every file that a directive could mean, whether its branch is taken or not.
    Known([u8; 32]),
    /// Only the compiler could tell, as with `#include MACRO`.
    Unknown,
}

pub(super) fn scan(source: &str, options: &str) -> Includes {
    if ["-include", "-imacros", "@"].iter().any(|option| options.contains(option)) {
        return Includes::Unknown;
    }
    match included_names(source) {
        Some(names) if names.is_empty() => Includes::None,
        names => {
            names.and_then(|names| hash_files(names, options)).map_or(Includes::Unknown, Includes::Known)
        }
    }
}

fn hash_files(names: Vec<String>, options: &str) -> Option<[u8; 32]> {
    let folders = search_path(options)?;
    let candidates = |names: Vec<String>, beside: Option<&Path>| {
        let folders = || folders.iter().map(PathBuf::as_path).chain(beside);
        names.iter().flat_map(|name| folders().map(move |folder| folder.join(name))).collect::<Vec<_>>()
    };
    let (mut hash, mut seen, mut unread) = (Sha256::new(), BTreeSet::new(), candidates(names, None));
    while let Some(path) = unread.pop() {
        // A name that is missing now counts too: a file that appears there later may hide another.
        hash.update([u8::from(path.is_file())]);
        if !path.is_file() || !seen.insert((path.canonicalize().ok()?, path.parent()?.canonicalize().ok()?)) {
            continue;
        }
        let text = fs::read(&path).ok().filter(|_| seen.len() <= MOST_FILES)?;
        hash.update(Sha256::digest(&text));
        unread.extend(candidates(included_names(&String::from_utf8_lossy(&text))?, path.parent()));
    }
    Some(hash.finalize().into())
}

/// Drivers differ on quotes and on the rarer options, so those make the path unknown.
fn search_path(options: &str) -> Option<Vec<PathBuf>> {
    let (mut folders, mut words) = (vec![PathBuf::from(".")], options.split_whitespace());
    while let Some(word) = words.next() {
        let folder = match word.strip_prefix("-I") {
            Some("") => words.next()?,
            Some(folder) => folder,
            None if word.starts_with("-i") => return None,
            None => continue,
        };
        if folder.contains(['"', '\'']) || folder.ends_with('\\') {
            return None;
        }
        folders.push(folder.into());
    }
    Some(folders)
}

/// `None` if a directive does not spell its file out.
fn included_names(text: &str) -> Option<Vec<String>> {
    let text = text.replace("\\\r\n", "").replace("\\\n", "");
    if text.contains("__has_include") {
        return None;
    }
    let mut names = Vec::new();
    for directive in text.split('#').skip(1).map(|rest| rest.trim_start_matches([' ', '\t'])) {
        if let Some(rest) = directive.strip_prefix("include") {
            let name = rest.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()?;
            names.push(name.to_owned());
        } else if directive.starts_with("/*") {
            return None;
        }
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_are_found_however_they_are_typed() {
        let text =
            "\u{feff}#include \"a.h\"\r\n  #  include<b/c.h>\r\n/* x */ #inc\\\r\nlude \"d.h\"\n#define E 1";
        assert_eq!(included_names(text).unwrap(), ["a.h", "b/c.h", "d.h"]);
    }

    #[test]
    fn a_file_that_only_the_compiler_knows_is_not_guessed() {
        for (source, options) in
            [("#include NAME", ""), ("", "-include a.h"), ("#include <a.h>", "-I \"a b\"")]
        {
            assert!(matches!(scan(source, options), Includes::Unknown), "{source} {options}");
        }
    }
}
