//! The source files that stacks point into.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::output::printable;

/// Larger files are generated, and are named but not quoted.
const LARGEST_FILE: u64 = 16 << 20;

/// A path from the current directory if it lies below it, else as it is.
pub fn short_path(path: &str) -> &str {
    let here = env::current_dir().ok().filter(|here| here.parent().is_some());
    here.and_then(|here| Path::new(path).strip_prefix(here).ok()?.to_str()).unwrap_or(path)
}

/// The file that a path from a report names. In that path U+FFFD stands for any bytes that are not UTF-8.
pub fn real_path(path: &str) -> PathBuf {
    Path::new(path).iter().fold(PathBuf::new(), |directory, name| {
        let entries = || {
            fs::read_dir(Path::new(".").join(&directory))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name())
        };
        let is_lossy = name.to_string_lossy().contains(char::REPLACEMENT_CHARACTER);
        let found = is_lossy
            .then(|| entries().find(|entry| entry.to_string_lossy() == name.to_string_lossy()))
            .flatten();
        directory.join(found.as_deref().unwrap_or(name))
    })
}

/// The text of one file, fit for a terminal.
pub struct Source {
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    fn new(bytes: &[u8]) -> Source {
        let text =
            printable(&String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"));
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Source { text, line_starts }
    }

    /// The text of a line, counted from 1.
    pub fn line(&self, line: u32) -> Option<&str> {
        self.text[*self.line_starts.get((line as usize).checked_sub(1)?)?..].lines().next()
    }

    /// What to underline on a line: the name of the function called if it is there, or else the statement.
    pub fn span(&self, line: u32, column: Option<u32>, call: &str) -> Option<Range<usize>> {
        let start = *self.line_starts.get((line as usize).checked_sub(1)?)?;
        let text = self.text[start..].lines().next()?;
        let in_name = |c: char| c.is_alphanumeric() || c == '_';
        let whole_word =
            |&at: &usize| !text[..at].ends_with(in_name) && !text[at + call.len()..].starts_with(in_name);
        let calls =
            text.match_indices(call).map(|(at, _)| at).filter(|at| !call.is_empty() && whole_word(at));
        let span = match calls.min_by_key(|at| (at + 1).abs_diff(column.unwrap_or(0) as usize)) {
            Some(at) => at..at + call.len(),
            None => {
                let comment = [" // ", "  # "].iter().filter_map(|mark| text.find(mark)).min();
                let code = text[..comment.unwrap_or(text.len())].trim_end();
                code.len() - code.trim_start().len()..code.len()
            }
        };
        Some(start + span.start..start + span.end)
    }
}

/// Reads each file once.
#[derive(Default)]
pub struct Sources(HashMap<String, Option<Source>>);

impl Sources {
    /// Reads a file, if it has not been read and is one that can be quoted.
    pub fn load(&mut self, path: &str) {
        self.0.entry(path.into()).or_insert_with(|| {
            let path = &real_path(path);
            fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
            Some(Source::new(&fs::read(path).ok()?))
        });
    }

    /// A file that was loaded.
    pub fn get(&self, path: &str) -> Option<&Source> {
        self.0.get(path)?.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn underlined(bytes: &[u8], line: u32, column: Option<u32>, call: &str) -> Option<(usize, String)> {
        let source = Source::new(bytes);
        source.span(line, column, call).map(|span| (span.start, source.text[span].into()))
    }

    #[test]
    fn underlines_the_call_nearest_the_column() {
        assert_eq!(
            underlined(b"my_free(a); free(b); free(c);", 1, Some(22), "free"),
            Some((21, "free".into()))
        );
        assert_eq!(underlined(b"my_free(a); free(b); free(c);", 1, None, "free"), Some((12, "free".into())));
    }

    #[test]
    fn underlines_the_statement_however_the_file_was_saved() {
        for file in [&b"a;\n  *p = 1; // why\n"[..], b"\xef\xbb\xbfa;\r\n  *p = 1; // caf\xe9\r\n"] {
            assert_eq!(underlined(file, 2, None, ""), Some((5, "*p = 1;".into())));
        }
    }

    #[test]
    fn a_line_past_the_end_has_no_span() {
        assert_eq!(underlined(b"a;\n", 2, None, ""), None);
        assert_eq!(underlined(b"a;\n", 0, None, ""), None);
    }
}
