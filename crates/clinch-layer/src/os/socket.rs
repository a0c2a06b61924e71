//! A connection to another process, which stays out of the program's way.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::OFlags;
use rustix::io::retry_on_intr;
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::files;
use super::watch::limits::FIRST_DESCRIPTOR;

pub struct Socket {
    descriptor: ManuallyDrop<OwnedFd>,
    /// Tells it from a file that has got the same descriptor since the program closed this one.
    identity: (u64, u64),
}

fn identity(descriptor: &OwnedFd) -> io::Result<(u64, u64)> {
    Ok(rustix::fs::fstat(descriptor).map(|file| (file.st_dev, file.st_ino))?)
}

impl Socket {
    /// Connects to the socket `name` in `directory`, whose path may be longer than that of a socket can be.
    pub fn connect(directory: &Path, name: &str) -> io::Result<Socket> {
        let directory = files::open(directory, OFlags::PATH)?;
        let address = SocketAddrUnix::new(format!("/proc/self/fd/{}/{name}", directory.as_raw_fd()))?;
        let low = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        retry_on_intr(|| net::connect(&low, &address))?;
        let descriptor = rustix::io::fcntl_dupfd_cloexec(&low, FIRST_DESCRIPTOR).unwrap_or(low);
        Ok(Socket { identity: identity(&descriptor)?, descriptor: ManuallyDrop::new(descriptor) })
    }

    /// `false` if the program has closed it.
    pub fn is_open(&self) -> bool {
        identity(&self.descriptor).is_ok_and(|now| now == self.identity)
    }

    pub fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[retry_on_intr(|| net::send(&*self.descriptor, bytes, SendFlags::NOSIGNAL))?..];
        }
        Ok(())
    }

    /// Hangs up, and waits until the other process has too.
    pub fn close(mut self) {
        if self.is_open() && net::shutdown(&*self.descriptor, net::Shutdown::Write).is_ok() {
            let _ = io::copy(&mut self, &mut io::sink());
        }
    }
}

impl io::Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&*self.descriptor, bytes)?)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_open() {
            // SAFETY: the descriptor is still this value's own, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.descriptor) };
        }
    }
}
