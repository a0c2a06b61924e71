//! The files that a program's source may include.

use sha2::{Digest, Sha256};
use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

/// Past this many files, the program is built from source every time.
const MOST_FILES: usize = 1000;

#[derive(PartialEq, Eq)]
pub(super) enum Includes {
    None,
    /// A hash of every file that a directive could mean, whether its branch is taken or not.
    Known([u8; 32]),
    /// Only the compiler could tell, as with `#include MACRO`.
    Unknown,
}

/// The options that drivers add to every build, from the environment.
pub(super) fn forced_options() -> String {
    let variables = ["POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND"];
    variables.iter().filter_map(env::var_os).map(|value| format!("{} ", value.to_string_lossy())).collect()
}

pub(super) fn scan(source: &str, options: &str) -> Includes {
    let options = &(forced_options() + options);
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
            None if ["-i", "--", "-X", "-Wp", "-F"].iter().any(|rare| word.starts_with(rare)) => return None,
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
    // `??=` and `%:` are other ways to write `#`, and `??/` is a backslash.
    let text = join_continued_lines(&text.replace("??=", "#").replace("??/", "\\")).replace("%:", "#");
    if text.contains("__has_include") || text.contains("__has_embed") {
        return None;
    }
    let mut names = Vec::new();
    for (at, _) in text.match_indices('#') {
        let directive = text[at + 1..].trim_start_matches(is_blank);
        let rest =
            directive.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_');
        if ["include", "include_next", "import", "embed"]
            .contains(&&directive[..directive.len() - rest.len()])
        {
            names.push(file_name(rest.trim_start_matches(is_blank))?.to_owned());
        } else if directive.starts_with("/*") {
            return None;
        }
    }
    Some(names)
}

fn is_blank(letter: char) -> bool {
    letter == '\0' || letter.is_whitespace() && !['\r', '\n'].contains(&letter)
}

/// Compilers allow blanks between the backslash and the end of the line.
fn join_continued_lines(text: &str) -> String {
    let mut pieces = text.split('\\');
    let mut joined = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let rest = piece.trim_start_matches(is_blank);
        match ["\r\n", "\n\r", "\n", "\r"].iter().find_map(|end| rest.strip_prefix(end)) {
            Some(next_line) => joined += next_line,
            None => joined.extend(["\\", piece]),
        }
    }
    joined
}

fn file_name(quoted: &str) -> Option<&str> {
    let (rest, end) = quoted.strip_prefix('"').zip(Some('"')).or(quoted.strip_prefix('<').zip(Some('>')))?;
    rest.split(end).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_are_found_however_they_are_typed() {
        let text =
            "\u{feff}#include \"a.h\"\r\n  #  include<b/c.h>\r\n/* x */ #inc\\\r\nlude \"d.h\"\n#define E 1";
        assert_eq!(included_names(text).unwrap(), ["a.h", "b/c.h", "d.h"]);
        let text = "#import \"a.h\"\n#inc\\ \t\nlude \"b>#.h\"\r%:include <c.h>\n??=\x0cinc??/\rlude <d.h>";
        assert_eq!(included_names(text).unwrap(), ["a.h", "b>#.h", "c.h", "d.h"]);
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
