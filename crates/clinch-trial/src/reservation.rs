//! The addresses for a block and its margins. Those that a run has finished with serve the next, which spares it the page faults.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use clinch_model::limits::{MOST_SPARE_BYTES, MOST_SPARES};
use clinch_model::region::Span;
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE};

use crate::limits::{FIRST_ADDRESS, REACH};

/// The oldest first.
static SPARES: Mutex<Vec<Reservation>> = Mutex::new(Vec::new());

pub struct Reservation {
    pub all: Span,
    /// The pages in the middle. The rest is inaccessible.
    pub middle: Span,
}

impl Reservation {
    /// One with `reach` bytes on each side of `length`, a multiple of the page size. The middle may hold anything, and
    /// the caller sets its protection.
    pub fn new(length: usize, reach: usize) -> Option<Reservation> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let (mut spares, size) = (SPARES.lock().ok()?, length + 2 * reach);
        if let Some(index) = spares.iter().rposition(|it| (it.middle.len(), it.all.len()) == (length, size)) {
            return Some(spares.remove(index));
        }
        // If the place is still taken, the system chooses another.
        let wanted = FIRST_ADDRESS + NEXT.fetch_add(1, Relaxed) % 128 * 3 * REACH;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let start = unsafe {
            libc::mmap(wanted as _, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
        };
        let start = Some(start as usize).filter(|_| start != MAP_FAILED)?;
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise((start + reach) as _, length, libc::MADV_HUGEPAGE) };
        Some(Reservation { all: start..start + size, middle: start + reach..start + reach + length })
    }

    /// Keeps it for another block. Its sides must still be inaccessible.
    pub fn recycle(self) {
        if let Some(mut spares) = SPARES.lock().ok().filter(|_| self.middle.len() <= MOST_SPARE_BYTES) {
            spares.push(self);
            // A trial has two runs at a time.
            while spares.len() > MOST_SPARES
                || spares.iter().map(|it| it.middle.len()).sum::<usize>() > 2 * MOST_SPARE_BYTES
            {
                spares.remove(0);
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's alone.
        unsafe { libc::munmap(self.all.start as _, self.all.len()) };
    }
}
