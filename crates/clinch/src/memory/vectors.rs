//! Large vectors for downloads to fill.
//!
//! The first write to each page of a new allocation is a page fault, which takes longer than moving the page. So a
//! few vectors that uploads have finished with are kept for later downloads, and a new one asks for huge pages.

use super::Element;
use crate::{Error, Result, sync::Mutex};
use std::{any::Any, collections::VecDeque};

/// An allocator reuses smaller blocks itself.
pub(super) const LARGE_VECTOR: usize = 4 << 20;
const MOST_VECTORS: usize = 4;
const MOST_BYTES: usize = 256 << 20;

pub(crate) struct SpareVectors {
    limit: usize,
    /// Oldest first, each with its size in bytes.
    kept: Mutex<VecDeque<(usize, Box<dyn Any + Send>)>>,
}

impl SpareVectors {
    pub(crate) fn new(pool_limit: usize) -> Self {
        Self { limit: pool_limit.min(MOST_BYTES), kept: Mutex::default() }
    }

    /// Keeps `owner` if it is a `Vec<T>` within the limit, and drops it otherwise.
    pub(super) fn keep<T: Element>(&self, owner: Box<dyn Any + Send>) {
        let bytes = owner.downcast_ref::<Vec<T>>().map(|vector| vector.capacity() * size_of::<T>());
        let Some(bytes) = bytes.filter(|bytes| *bytes <= self.limit) else { return };
        let mut freed_after_the_lock = Vec::new();
        let mut kept = self.kept.lock();
        kept.push_back((bytes, owner));
        while kept.len() > MOST_VECTORS || kept.iter().map(|(bytes, _)| bytes).sum::<usize>() > self.limit {
            freed_after_the_lock.extend(kept.pop_front());
        }
    }

    /// An empty vector with room for `len` elements, and for at most an eighth more.
    pub(super) fn take<T: Element>(&self, len: usize) -> Result<Vec<T>> {
        let is_large = len.saturating_mul(size_of::<T>()) >= LARGE_VECTOR;
        if is_large && let Some(mut vector) = self.reuse(len) {
            vector.clear();
            return Ok(vector);
        }
        let mut vector = Vec::<T>::new();
        vector.try_reserve_exact(len).map_err(|error| Error::host(format!("{error}; download in pieces")))?;
        if is_large {
            ask_for_huge_pages(vector.as_mut_ptr().cast(), len * size_of::<T>());
        }
        Ok(vector)
    }

    fn reuse<T: Element>(&self, len: usize) -> Option<Vec<T>> {
        let fits = |vector: &Vec<T>| (len..=len.saturating_add(len / 8)).contains(&vector.capacity());
        let mut kept = self.kept.lock();
        let index = kept.iter().rposition(|(_, vector)| vector.downcast_ref().is_some_and(fits))?;
        kept.remove(index)?.1.downcast().ok().map(|vector| *vector)
    }

    pub(crate) fn clear(&self) {
        let _freed_after_the_lock = std::mem::take(&mut *self.kept.lock());
    }
}

#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, len: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.align_offset(HUGE_PAGE).min(len);
    let whole = (len - skipped) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: this advice changes no byte and no permission. If it is refused, the pages stay as they are.
    unsafe { libc::madvise(start.wrapping_add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: *mut u8, _: usize) {}
