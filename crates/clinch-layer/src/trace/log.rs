//! The log: a file that is written through a shared mapping, so that an entry costs no system call and is safe
//! from a crash the moment it is written.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};
use std::{env, io, mem, process};

use clinch_model::trace::{CHUNK_BYTES, DIRECTORY_VARIABLE, Entry, MOST_CHUNKS};
use clinch_model::{Record, StackId};
use rustc_hash::FxHashSet;

use super::limits::{LONGEST_NAME, MOST_WAITS};
use super::{lock, now, state};
use crate::channel;
use crate::cl::Function;
use crate::os::files::{self, Chunk};

static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

/// Reads the environment now, before the program can change it.
pub fn locate() {
    DIRECTORY.get_or_init(|| env::var_os(DIRECTORY_VARIABLE).unwrap_or_default().into());
}

#[derive(Default)]
pub struct Log {
    file: String,
    chunks: usize,
    /// The mapping of the last chunk.
    chunk: Chunk,
    used: usize,
    stopped: bool,
    encoded: Vec<u8>,
    /// The functions and stacks that the `clinch` program knows.
    functions: FxHashSet<u16>,
    stacks: FxHashSet<StackId>,
}

/// Appends an entry. Returns `false` if the log takes no more.
pub fn write(entry: &Entry) -> bool {
    lock(&state().log).write(entry)
}

/// Sees to it that the `clinch` program knows a function and a stack.
pub fn mention(function: &Function, stack: StackId) {
    let mut log = lock(&state().log);
    if log.functions.insert(function.number) {
        log.write(&Entry::Function { number: function.number, name: function.name.into() });
    }
    if log.stacks.insert(stack) && !log.stopped {
        drop(log);
        channel::send(&Record::TraceMentions(stack));
    }
}

/// As much of a name as an entry has room for.
pub fn shortened(name: String) -> String {
    name.trim_end().chars().take(LONGEST_NAME).collect()
}

/// As much of a wait list as an entry has room for.
pub fn events(list: &[usize]) -> Vec<usize> {
    list.iter().copied().take(MOST_WAITS).collect()
}

impl Log {
    fn write(&mut self, entry: &Entry) -> bool {
        if !self.stopped
            && let Err(error) = self.append(entry)
        {
            self.stopped = true;
            channel::send(&Record::TraceStopped { reason: error.to_string() });
        }
        !self.stopped
    }

    fn append(&mut self, entry: &Entry) -> io::Result<()> {
        self.encoded.clear();
        self.encoded = postcard::to_extend(entry, mem::take(&mut self.encoded))
            .map_err(|error| io::Error::other(error.to_string()))?;
        if self.used + self.encoded.len() > self.chunk.bytes().len() {
            self.grow()?;
        }
        let place = &mut self.chunk.bytes()[self.used..][..self.encoded.len()];
        // The first byte goes last, so that an entry cut short by a kill reads as the end.
        place[1..].copy_from_slice(&self.encoded[1..]);
        compiler_fence(Ordering::Release);
        place[0] = self.encoded[0];
        self.used += place.len();
        Ok(())
    }

    /// Maps a new chunk in place of the last. The file is opened anew, since the program may close what it likes.
    fn grow(&mut self) -> io::Result<()> {
        let most = MOST_CHUNKS.min(files::largest() / CHUNK_BYTES);
        if self.chunks >= most {
            return Err(io::Error::other(format!(
                "it reached its limit of {} MiB",
                (most * CHUNK_BYTES) >> 20
            )));
        }
        let first = self.chunks == 0;
        if first {
            self.file = format!("{}-{}", process::id(), now());
        }
        let path = DIRECTORY.get().cloned().unwrap_or_default().join(&self.file);
        mem::replace(&mut self.chunk, Chunk::append_to(&path, self.chunks * CHUNK_BYTES, CHUNK_BYTES)?)
            .close();
        (self.chunks, self.used) = (self.chunks + 1, 0);
        if first {
            channel::send(&Record::TraceBegan { file: self.file.clone() });
        }
        Ok(())
    }
}
