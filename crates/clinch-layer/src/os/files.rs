//! Files, by direct system calls. The C library's functions are points at which a thread can be cancelled, and a
//! sanitizer would judge the layer's buffers as the program's.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicU8;
use std::{io, ptr, slice};

use rustix::buffer::spare_capacity;
use rustix::fs::{Dir, Mode, OFlags};
use rustix::io::retry_on_intr;
use rustix::mm::{self, MapFlags, ProtFlags};

pub fn open(path: impl AsRef<Path>, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(retry_on_intr(|| rustix::fs::open(path.as_ref(), flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR))?)
}

/// The text of a file in `/proc`.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    let (file, mut bytes) = (open(path, OFlags::RDONLY).ok()?, Vec::new());
    loop {
        bytes.reserve(4096);
        if retry_on_intr(|| rustix::io::read(&file, spare_capacity(&mut bytes))).ok()? == 0 {
            return Some(String::from_utf8_lossy(&bytes).into_owned());
        }
    }
}

/// The value of a field in a `status` file of `/proc`.
pub fn status_field(path: impl AsRef<Path>, name: &str) -> Option<String> {
    read(path)?.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

/// The names in a directory that are numbers.
pub fn numbers_in(path: &str) -> Option<Vec<i32>> {
    let mut numbers = Vec::new();
    for entry in Dir::new(open(path, OFlags::RDONLY | OFlags::DIRECTORY).ok()?).ok()? {
        numbers.extend(entry.ok()?.file_name().to_str().ok().and_then(|name| name.parse::<i32>().ok()));
    }
    Some(numbers)
}

/// Adds bytes to the end of a file that exists.
pub fn append(path: &Path, mut bytes: &[u8]) -> io::Result<()> {
    let file = open(path, OFlags::WRONLY | OFlags::APPEND)?;
    while !bytes.is_empty() {
        bytes = &bytes[retry_on_intr(|| rustix::io::write(&file, bytes))?..];
    }
    Ok(())
}

/// Maps a file of this length for good. It can then be written with no descriptor, and after a change of user.
pub fn share(path: &Path, length: usize) -> io::Result<&'static [AtomicU8]> {
    let (file, access) = (open(path, OFlags::RDWR)?, ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the mapping is new and is never removed, and other processes write it only as atomics.
    unsafe {
        let start = mm::mmap(ptr::null_mut(), length, access, MapFlags::SHARED, file, 0)?;
        Ok(slice::from_raw_parts(start.cast(), length))
    }
}

/// The limit that `ulimit -f` sets on the size of a file. Going past it would kill the program.
pub fn largest() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` may be written.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur as usize
}

/// A part of a file that is written through a mapping, so that what is written outlives a crash.
#[derive(Default)]
pub struct Chunk(&'static mut [u8]);

impl Chunk {
    /// Adds `length` bytes to a file that has `offset` bytes, or makes the file if that is 0.
    pub fn append_to(path: &Path, offset: usize, length: usize) -> io::Result<Chunk> {
        let file = open(
            path,
            if offset == 0 { OFlags::RDWR | OFlags::CREATE | OFlags::EXCL } else { OFlags::RDWR },
        )?;
        if offset == 0 {
            // The process may have become another user by the time that it opens the file again.
            rustix::fs::fchmod(&file, Mode::from_raw_mode(0o666))?;
        }
        // SAFETY: the descriptor is open, and the new mapping is this value's alone.
        unsafe {
            // Room is claimed first, because a full disk under a mapping would kill the program with SIGBUS.
            match libc::posix_fallocate(file.as_raw_fd(), offset as _, length as _) {
                0 => {}
                error => return Err(io::Error::from_raw_os_error(error)),
            }
            let access = ProtFlags::READ | ProtFlags::WRITE;
            let start = mm::mmap(ptr::null_mut(), length, access, MapFlags::SHARED, &file, offset as u64)?;
            Ok(Chunk(slice::from_raw_parts_mut(start.cast(), length)))
        }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        self.0
    }

    /// Removes the mapping.
    pub fn close(self) {
        // SAFETY: the mapping is this value's alone. An empty one was never mapped, and the call then fails.
        let _ = unsafe { mm::munmap(self.0.as_mut_ptr().cast(), self.0.len()) };
    }
}
