//! Files, by direct system calls. The C library's functions are points at which a thread can be cancelled, and a
//! sanitizer would judge the layer's buffers as the program's.

use std::os::fd::OwnedFd;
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
