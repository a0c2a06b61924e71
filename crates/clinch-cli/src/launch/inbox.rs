//! The receiving end of the file to which watched processes append their records.

use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use clinch_model::record::{Envelope, LOSS_EXTENSION};
use tempfile::NamedTempFile;

pub struct Inbox {
    file: BufReader<NamedTempFile>,
    /// The start of a line that is still being written.
    line: Vec<u8>,
}

impl Inbox {
    pub fn new(directory: &Path) -> Result<Inbox> {
        let file =
            NamedTempFile::with_prefix_in("records-", directory).context("cannot make a temporary file")?;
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
        let reason = std::fs::read_link(self.path().with_extension(LOSS_EXTENSION)).ok()?;
        Some(anyhow!("the program could not send all of its records: {}", reason.display()))
    }

    fn unread(&mut self) -> std::io::Result<u64> {
        Ok(self.file.get_ref().as_file().metadata()?.len().saturating_sub(self.file.stream_position()?))
    }
}
