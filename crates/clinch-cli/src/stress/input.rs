//! Gives every run the same standard input.

use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};

pub enum Input {
    /// A terminal, or nothing at all.
    Shared,
    /// A file, and where in it the first run began.
    File(File, u64),
    /// A pipe or a socket, of which all that was read is kept.
    Stream(Arc<Spool>),
}

pub struct Spool {
    /// Locked while a feeder waits for more.
    source: Mutex<File>,
    kept: File,
}

impl Input {
    pub fn of_this_process() -> Input {
        let stdin = io::stdin();
        let own = stdin.as_fd().try_clone_to_owned().ok().filter(|_| !stdin.is_terminal());
        let Some(mut file) = own.map(File::from) else { return Input::Shared };
        match (file.stream_position(), tempfile::tempfile()) {
            (Ok(start), _) => Input::File(file, start),
            (Err(_), Ok(kept)) => Input::Stream(Arc::new(Spool { source: Mutex::new(file), kept })),
            (Err(_), Err(_)) => Input::Shared,
        }
    }

    /// The input for one more run.
    pub fn again(&mut self) -> Result<Stdio> {
        match self {
            Input::Shared => {}
            Input::File(file, start) => {
                file.seek(SeekFrom::Start(*start)).context("cannot rewind the input")?;
            }
            Input::Stream(spool) => {
                let (reader, writer) = io::pipe().context("cannot make a pipe for the program's input")?;
                let spool = spool.clone();
                // An error means that the run is over, or that the input is.
                std::thread::spawn(move || spool.feed(writer));
                return Ok(reader.into());
            }
        }
        Ok(Stdio::inherit())
    }
}

impl Spool {
    /// Reads no further ahead of the program than a pipe holds.
    fn feed(&self, mut program: PipeWriter) -> io::Result<()> {
        let (mut chunk, mut fed) = ([0; 8192], 0);
        loop {
            let mut length = self.kept.read_at(&mut chunk, fed)?;
            if length == 0 {
                let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
                if self.kept.metadata()?.len() > fed {
                    continue;
                }
                length = source.read(&mut chunk)?;
                self.kept.write_all_at(&chunk[..length], fed)?;
            }
            if length == 0 {
                return Ok(());
            }
            program.write_all(&chunk[..length])?;
            fed += length as u64;
        }
    }
}
