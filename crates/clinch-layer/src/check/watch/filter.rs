//! Tells, without a lock, that some bytes are of no interest to the checker.
//!
//! `free` and `write` ask it on every call. Each slot is the hull of some spans, so it may say yes in vain.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use clinch_model::region::Span;

struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    users: AtomicUsize,
}

static SLOTS: [Slot; u32::BITS as usize] =
    [const { Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0), users: AtomicUsize::new(0) } };
        u32::BITS as usize];

/// One bit for each slot in use.
static USED: AtomicU32 = AtomicU32::new(0);

fn used() -> impl Iterator<Item = usize> {
    let mut bits = USED.load(Relaxed);
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        index
    })
}

/// Whether a block that starts at `start` could reach any interest, whatever its size.
#[inline]
pub fn has_any_from(start: usize) -> bool {
    used().any(|index| start < SLOTS[index].end.load(Relaxed))
}

#[inline]
pub fn may_hold(span: &Span) -> bool {
    used().any(|index| {
        SLOTS[index].start.load(Relaxed) < span.end && span.start < SLOTS[index].end.load(Relaxed)
    })
}

/// For the child of a fork, which has none of its parent's interests.
pub fn clear() {
    USED.store(0, Relaxed);
}

/// Keeps a span in the filter. Made and dropped only under the checker's lock.
pub struct Interest(usize);

impl Interest {
    pub fn new(span: Span) -> Interest {
        let growth = |&index: &usize| {
            let slot = &SLOTS[index];
            slot.start.load(Relaxed).saturating_sub(span.start)
                + span.end.saturating_sub(slot.end.load(Relaxed))
        };
        let free = USED.load(Relaxed).trailing_ones() as usize;
        match used().min_by_key(growth).filter(|nearest| free == SLOTS.len() || growth(nearest) <= span.len())
        {
            Some(index) => {
                SLOTS[index].start.fetch_min(span.start, Relaxed);
                SLOTS[index].end.fetch_max(span.end, Relaxed);
                SLOTS[index].users.fetch_add(1, Relaxed);
                Interest(index)
            }
            None => {
                SLOTS[free].start.store(span.start, Relaxed);
                SLOTS[free].end.store(span.end, Relaxed);
                SLOTS[free].users.store(1, Relaxed);
                USED.fetch_or(1 << free, Relaxed);
                Interest(free)
            }
        }
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        if SLOTS[self.0].users.fetch_sub(1, Relaxed) == 1 {
            USED.fetch_and(!(1 << self.0), Relaxed);
        }
    }
}
