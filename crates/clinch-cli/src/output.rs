//! Writing to the terminal and to files.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use annotate_snippets::{Group, Level, Renderer};
use anyhow::{Context, Result};

/// Makes text from a program safe for a terminal: it can move no cursor, and reorder nothing.
pub fn printable(text: &str) -> String {
    let unsafe_to_show = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(unsafe_to_show, "\u{fffd}")
}

/// Writes a line to standard error, without its colours if that is no terminal.
pub fn say(text: &str) {
    // With standard error gone there is nobody to tell, and the exit status still counts.
    let _ = anstream::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Writes a diagnostic to standard error, in the manner of a compiler.
pub fn diagnose(groups: &[Group<'_>]) {
    say(&Renderer::styled().render(groups));
}

/// Says why clinch cannot do its job.
pub fn error(message: &str) {
    diagnose(&[Group::with_title(Level::ERROR.secondary_title(printable(message)))]);
}

/// Writes the answer of a command that runs no program to standard output.
pub fn answer(text: &str) -> Result<u8> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the output")
        }
        _ => Ok(0),
    }
}

/// Fails now if `path` could not be written after a long run. What is there stays as it is.
pub fn ensure_writable(path: &Path) -> Result<()> {
    let tried = match fs::metadata(path) {
        // Opening a pipe only to close it would tell its reader that all is over.
        Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
        Ok(_) => OpenOptions::new().append(true).open(path).map(drop),
        Err(_) if path.is_symlink() => Ok(()),
        Err(_) => fs::File::create_new(path).and_then(|_| fs::remove_file(path)),
    };
    tried.with_context(|| format!("cannot write {}", path.display()))
}

/// Writes `value` to a file as JSON.
pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
