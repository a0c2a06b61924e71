//! Raw host memory: junk and copies.

use std::sync::{Arc, Mutex};

use clinch_model::region::Region;
use clinch_model::stress::Freedom;

use super::limits::LARGEST_JUNK;
use super::{choices, lock, may};

/// Fills the first [`LARGEST_JUNK`] bytes of `region` with `junk`.
///
/// # Safety
/// `region` may be written.
pub unsafe fn fill_with_junk(region: Region, junk: u8) {
    let mut left = LARGEST_JUNK;
    for row in region.rows() {
        let length = row.len().min(left);
        // SAFETY: the row is part of the region.
        unsafe { (row.start as *mut u8).write_bytes(junk, length) };
        left -= length;
    }
}

/// At least `length` bytes for a new object to start with: junk, or without that freedom, zeros.
pub fn first_contents(length: usize) -> Arc<[u8]> {
    static SHARED: Mutex<Option<Arc<[u8]>>> = Mutex::new(None);
    let byte = if may(Freedom::JunkBuffers) { choices::junk() } else { 0 };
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
        // SAFETY: both rows are valid and apart.
        unsafe {
            if std::slice::from_raw_parts(from, row.len()) != std::slice::from_raw_parts(to, row.len()) {
                to.copy_from_nonoverlapping(from, row.len());
            }
        }
    }
}
