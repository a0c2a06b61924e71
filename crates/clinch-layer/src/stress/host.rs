//! Raw host memory: junk, copies, and pages that can be taken away.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use clinch_model::region::Region;
use clinch_model::stress::Freedom;

use super::{dice, lock, may};

/// Larger objects and mappings get neither junk nor fresh pages, which would take longer than the program's work.
pub const LARGEST_JUNK: usize = 64 << 20;

/// Revoked pages stay out of use until this many later ones were revoked.
const QUARANTINED: usize = 256;

/// Fills the first [`LARGEST_JUNK`] bytes of `region` with `junk`.
///
/// # Safety
/// `region` may be written.
pub unsafe fn spoil(region: Region, junk: u8) {
    let mut left = LARGEST_JUNK;
    for row in region.rows() {
        let length = row.len().min(left);
        // SAFETY: the caller's promise.
        unsafe { (row.start as *mut u8).write_bytes(junk, length) };
        left -= length;
    }
}

/// At least `length` bytes for a new object to start with: junk, or without that freedom, zeros.
pub fn first_contents(length: usize) -> Arc<[u8]> {
    static SHARED: Mutex<Option<Arc<[u8]>>> = Mutex::new(None);
    let byte = if may(Freedom::JunkBuffers) { dice::junk() } else { 0 };
    let mut shared = lock(&SHARED);
    shared.take_if(|bytes| bytes.len() < length);
    shared.get_or_insert_with(|| std::iter::repeat_n(byte, length.next_power_of_two()).collect()).clone()
}

/// Whether [`Region::rows`] lists all of `region`.
pub fn is_copyable(region: Region) -> bool {
    !region.is_empty() && region.rows().last().is_some_and(|row| row.end == region.span().end)
}

/// Copies the rows of `shape`, which starts at 0, from one base address to another. Rows that are already equal
/// are not written, as the program may have lent constant memory.
///
/// # Safety
/// Both copies of `shape` are valid and apart, and the one at `to` may be changed.
pub unsafe fn copy(shape: Region, from: usize, to: usize) {
    for row in shape.rows() {
        let (from, to) = ((from + row.start) as *const u8, (to + row.start) as *mut u8);
        // SAFETY: the caller's promise.
        unsafe {
            if libc::memcmp(from.cast(), to.cast(), row.len()) != 0 {
                to.copy_from_nonoverlapping(from, row.len());
            }
        }
    }
}

/// Fresh memory. Once it is dropped, touching it is a segmentation fault for a good while.
pub struct Pages {
    base: usize,
    length: usize,
    offset: usize,
}

impl Pages {
    /// Room for `length` bytes that are aligned as `model` is.
    pub fn like(model: usize, length: usize) -> Option<Pages> {
        let offset = model % 4096;
        let length = length.checked_add(offset)?;
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, wherever the kernel likes.
        let base = unsafe { libc::mmap(null_mut(), length, access, flags | libc::MAP_POPULATE, -1, 0) };
        (base != libc::MAP_FAILED).then_some(Pages { base: base as usize, length, offset })
    }

    pub fn start(&self) -> usize {
        self.base + self.offset
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        static QUARANTINE: Mutex<VecDeque<(usize, usize)>> = Mutex::new(VecDeque::new());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: this replaces pages that are ours.
        unsafe { libc::mmap(self.base as _, self.length, libc::PROT_NONE, flags, -1, 0) };
        let mut quarantine = lock(&QUARANTINE);
        quarantine.push_back((self.base, self.length));
        let oldest = if quarantine.len() > QUARANTINED { quarantine.pop_front() } else { None };
        drop(quarantine);
        if let Some((base, length)) = oldest {
            // SAFETY: these pages are ours, and nothing refers to them.
            unsafe { libc::munmap(base as _, length) };
        }
    }
}
