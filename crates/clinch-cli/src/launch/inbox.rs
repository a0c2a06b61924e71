//! The receiving end of the file to which watched processes append their records.

use std::ffi::CStr;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use clinch_model::record::{Envelope, LOSS_BYTES, LOSS_EXTENSION};
use tempfile::NamedTempFile;

use super::scratch;

pub struct Inbox {
    file: BufReader<NamedTempFile>,
    /// The start of a line that is still being written.
    line: Vec<u8>,
}

impl Inbox {
    pub fn new(directory: &Path) -> io::Result<Inbox> {
        let file = NamedTempFile::with_prefix_in("records-", directory)?;
        let loss = file.path().with_extension(LOSS_EXTENSION);
        fs::write(&loss, [0; LOSS_BYTES])?;
        scratch::share(file.path(), 0o622)?;
        scratch::share(&loss, 0o666)?;
        Ok(Inbox { file: BufReader::with_capacity(1 << 16, file), line: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        self.file.get_ref().path()
    }

    /// The records that have arrived by now, and no later ones, however fast they come.
    pub fn read(&mut self) -> impl Iterator<Item = Result<Envelope>> {
        let mut budget = self.unread().unwrap_or(u64::MAX);
        std::iter::from_fn(move || {
            if budget == 0 {
                return None;
            }
            budget = budget.saturating_sub(self.file.read_until(b'\n', &mut self.line).ok()? as u64);
            self.line.ends_with(b"\n").then(|| {
                let envelope = serde_json::from_slice(&self.line);
                self.line.clear();
                envelope.context("a record from the program was cut short; is the disk under TMPDIR full?")
            })
        })
    }

    /// Says so if a process could not write to the file.
    pub fn loss(&self) -> Option<anyhow::Error> {
        let bytes = fs::read(self.path().with_extension(LOSS_EXTENSION)).ok()?;
        let reason = CStr::from_bytes_until_nul(&bytes).ok().filter(|reason| !reason.is_empty())?;
        Some(anyhow!("the program could not send all of its records: {}", reason.to_string_lossy()))
    }

    fn unread(&mut self) -> io::Result<u64> {
        Ok(self.file.get_ref().as_file().metadata()?.len().saturating_sub(self.file.stream_position()?))
    }
}
