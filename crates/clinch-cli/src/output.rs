//! Writing to the terminal and to files.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use annotate_snippets::{Group, Level, Renderer};
use anyhow::{Context, Result, bail};

use crate::job;

/// As the name of an output, this means standard output.
const STANDARD_OUTPUT: &str = "-";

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

/// Expands the names of a command's outputs, and fails now if one could not be written after a long run, or would replace
/// another, one of the `inputs`, or a file that the `command` names. What is there stays as it is.
pub fn prepare<'a>(
    outputs: impl IntoIterator<Item = &'a mut Option<PathBuf>>,
    inputs: &[&PathBuf],
    command: &[OsString],
) -> Result<()> {
    let mut taken: Vec<PathBuf> = inputs.iter().map(|&path| path.clone()).collect();
    for path in outputs.into_iter().flatten() {
        *path = job::expand(path)?;
        if taken.iter().any(|other| is_same_file(other, path)) {
            bail!("{} is named twice; give each report a file of its own", path.display());
        } else if is_named_in(path, command) {
            bail!(
                "{} is the program itself, or a file that it is given; give the report another name",
                path.display()
            );
        }
        ensure_writable(path)?;
        taken.push(path.clone());
    }
    Ok(())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity =
        |path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    std::path::absolute(a).ok() == std::path::absolute(b).ok()
        || identity(a).is_some_and(|first| Some(first) == identity(b))
}

/// Whether a file exists, and a word of the command names it: as a path, as a program on `PATH`, or after an `=`.
fn is_named_in(path: &Path, command: &[OsString]) -> bool {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let directories: Vec<_> = std::env::split_paths(&search).chain([PathBuf::new()]).collect();
    let values = command.iter().filter_map(|word| Some(Path::new(word.to_str()?.split_once('=')?.1)));
    let mut names = command.iter().map(Path::new).chain(values);
    path.is_file()
        && names.any(|name| directories.iter().any(|directory| is_same_file(&directory.join(name), path)))
}

/// Whether one of these outputs is standard output. The program's own then goes to standard error, so that the two do not mix.
pub fn has_standard_output<'a>(outputs: impl IntoIterator<Item = &'a Option<PathBuf>>) -> bool {
    outputs.into_iter().flatten().any(|path| path == STANDARD_OUTPUT)
}

fn ensure_writable(path: &Path) -> Result<()> {
    let tried = match fs::metadata(path) {
        _ if path == STANDARD_OUTPUT => Ok(()),
        // Opening a pipe only to close it would tell its reader that all is over.
        Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
        Ok(_) => OpenOptions::new().append(true).open(path).map(drop),
        Err(_) if path.is_symlink() => Ok(()),
        Err(_) => File::create_new(path).and_then(|_| fs::remove_file(path)),
    };
    tried.with_context(|| format!("cannot write {}", path.display()))
}

/// Writes `value` to a file as JSON.
pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write(path, |out| writeln!(out, "{}", serde_json::to_string_pretty(value)?))
}

/// Has `fill` write an output.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let write = || {
        let file: Box<dyn Write> =
            if path == STANDARD_OUTPUT { Box::new(io::stdout()) } else { Box::new(File::create(path)?) };
        let mut out = io::BufWriter::new(file);
        fill(&mut out).and_then(|()| out.flush())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
