//! Pages of the layer's own, and changes to the protection of pages.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use clinch_model::region::Span;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::page_size;

/// Dropped [`Pages`] stay inaccessible until this many more have been dropped. They take no memory meanwhile.
const QUARANTINED: usize = 256;

/// What may be done with a page.
#[derive(Clone, Copy)]
pub enum Access {
    None,
    Read,
    ReadWrite,
}

/// The whole pages inside `span`.
pub fn whole_pages(span: &Span) -> Span {
    span.start.next_multiple_of(page_size())..span.end / page_size() * page_size()
}

/// Changes the protection of whole pages, and gives whether that worked.
///
/// # Safety
/// The layer has no reference into these pages, and they hold ordinary data that was readable and writable.
pub unsafe fn set_access(pages: &Span, access: Access) -> bool {
    let flags = match access {
        Access::None => MprotectFlags::empty(),
        Access::Read => MprotectFlags::READ,
        Access::ReadWrite => MprotectFlags::READ | MprotectFlags::WRITE,
    };
    // SAFETY: by the contract, only the program can notice the change.
    unsafe { mm::mprotect(pages.start as _, pages.len(), flags) }.is_ok()
}

/// The address of `length` new bytes that are zero. Only the pages that are used take memory.
pub fn reserve(length: usize) -> Option<usize> {
    let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: a new anonymous mapping disturbs nothing.
    unsafe { mm::mmap_anonymous(null_mut(), length, access, flags) }.ok().map(|start| start as usize)
}

/// Fresh memory to give to the program. Once it is dropped, touching it is a segmentation fault for a good while.
pub struct Pages {
    base: usize,
    length: usize,
    offset: usize,
}

impl Pages {
    /// Room for `length` bytes that are aligned as the address `model` is.
    pub fn like(model: usize, length: usize) -> Option<Pages> {
        let offset = model % page_size();
        let length = length.checked_add(offset)?;
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping disturbs nothing. It goes through the C library, so that a sanitizer sees it.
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
        let mut quarantine = QUARANTINE.lock().unwrap_or_else(PoisonError::into_inner);
        quarantine.push_back((self.base, self.length));
        let oldest = if quarantine.len() > QUARANTINED { quarantine.pop_front() } else { None };
        drop(quarantine);
        if let Some((base, length)) = oldest {
            // SAFETY: these pages are ours, and nothing refers to them.
            unsafe { libc::munmap(base as _, length) };
        }
    }
}

/// Has large memory that is about to be filled take its page faults two megabytes at a time, where the system can.
pub fn prefer_huge_pages(span: &Span) {
    let pages = whole_pages(span);
    // SAFETY: the advice changes no contents.
    let _ = unsafe { mm::madvise(pages.start as _, pages.len(), mm::Advice::LinuxHugepage) };
}
