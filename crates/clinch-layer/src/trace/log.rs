//! The log: a file that is written through a shared mapping, so that an entry costs no system call and is safe
//! from a crash the moment it is written.

use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};
use std::{env, io, mem, process, slice};

use clinch_model::trace::{CHUNK_BYTES, DIRECTORY_VARIABLE, Entry, MOST_CHUNKS};
use clinch_model::{Record, StackId};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::{lock, now, state};
use crate::channel;
use crate::os::files;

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
    chunk: &'static mut [u8],
    used: usize,
    stopped: bool,
    encoded: Vec<u8>,
    /// Whether each stack has been sent to the `clinch` program.
    mentioned: Vec<bool>,
}

/// Appends an entry. Returns `false` if the log takes no more.
pub fn write(entry: &Entry) -> bool {
    let mut log = lock(&state().log);
    if !log.stopped
        && let Err(error) = log.append(entry)
    {
        log.stopped = true;
        channel::send(&Record::TraceStopped { reason: error.to_string() });
    }
    !log.stopped
}

/// Sees to it that the `clinch` program knows a stack.
pub fn mention(stack: StackId) {
    let index = stack.0 as usize;
    let mut log = lock(&state().log);
    if log.mentioned.len() <= index {
        log.mentioned.resize(index + 1, false);
    }
    if !mem::replace(&mut log.mentioned[index], true) && !log.stopped {
        drop(log);
        channel::send(&Record::TraceMentions(stack));
    }
}

/// The limit that `ulimit -f` sets. Going past it would kill the program.
fn largest_file() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` may be written.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur as usize
}

impl Log {
    fn append(&mut self, entry: &Entry) -> io::Result<()> {
        self.encoded.clear();
        self.encoded = postcard::to_extend(entry, mem::take(&mut self.encoded))
            .map_err(|error| io::Error::other(error.to_string()))?;
        if self.used + self.encoded.len() > self.chunk.len() {
            self.grow()?;
        }
        let place = &mut self.chunk[self.used..][..self.encoded.len()];
        // The first byte goes last, so that an entry cut short by a kill reads as the end.
        place[1..].copy_from_slice(&self.encoded[1..]);
        compiler_fence(Ordering::Release);
        place[0] = self.encoded[0];
        self.used += place.len();
        Ok(())
    }

    /// Maps a new chunk in place of the last. The file is opened anew, since the program may close what it likes.
    fn grow(&mut self) -> io::Result<()> {
        let most = MOST_CHUNKS.min(largest_file() / CHUNK_BYTES);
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
        let file = files::open(
            path,
            if first { OFlags::RDWR | OFlags::CREATE | OFlags::EXCL } else { OFlags::RDWR },
        )?;
        if first {
            // The process may have become another user by the time that it opens the file again.
            rustix::fs::fchmod(&file, Mode::from_raw_mode(0o666))?;
        }
        let (descriptor, offset) = (file.as_raw_fd(), (self.chunks * CHUNK_BYTES) as libc::off_t);
        // SAFETY: the descriptor is open. The new mapping is this log's alone, and the old one is used no more.
        unsafe {
            // Room is claimed first, because a full disk under a mapping would kill the program with SIGBUS.
            match libc::posix_fallocate(descriptor, offset, CHUNK_BYTES as libc::off_t) {
                0 => {}
                error => return Err(io::Error::from_raw_os_error(error)),
            }
            let access = ProtFlags::READ | ProtFlags::WRITE;
            let start = mm::mmap(null_mut(), CHUNK_BYTES, access, MapFlags::SHARED, &file, offset as u64)?;
            let old = mem::replace(&mut self.chunk, slice::from_raw_parts_mut(start.cast(), CHUNK_BYTES));
            if !first {
                mm::munmap(old.as_mut_ptr().cast(), CHUNK_BYTES)?;
            }
        }
        (self.chunks, self.used) = (self.chunks + 1, 0);
        if first {
            channel::send(&Record::TraceBegan { file: self.file.clone() });
        }
        Ok(())
    }
}
