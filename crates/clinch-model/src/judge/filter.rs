//! Tells, without a lock, that some bytes are of no interest to the judge.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use crate::region::Span;

/// The smallest span around some spans of interest.
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    users: AtomicUsize,
}

/// Every `free` and `write` of the program asks this before it takes the judge's lock. It may say yes for bytes that
/// only lie between spans of interest.
pub struct Filter {
    slots: [Slot; u32::BITS as usize],
    /// One bit for each slot in use.
    used: AtomicU32,
    pub(super) has_close_watch: AtomicBool,
}

impl Default for Filter {
    fn default() -> Filter {
        Filter::new()
    }
}

impl Filter {
    /// One that holds nothing.
    pub const fn new() -> Filter {
        Filter {
            slots: [const {
                Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0), users: AtomicUsize::new(0) }
            }; u32::BITS as usize],
            used: AtomicU32::new(0),
            has_close_watch: AtomicBool::new(false),
        }
    }

    fn used(&self) -> impl Iterator<Item = (usize, &Slot)> {
        let mut bits = self.used.load(Relaxed);
        std::iter::from_fn(move || {
            let index = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some((index, &self.slots[index]))
        })
    }

    /// Whether a block that starts at `start` could reach any span of interest, whatever its size.
    #[inline]
    pub fn has_any_from(&self, start: usize) -> bool {
        self.may_hold(&(start..usize::MAX))
    }

    /// Whether some of these bytes may be of interest.
    #[inline]
    pub fn may_hold(&self, span: &Span) -> bool {
        self.used()
            .any(|(_, slot)| slot.start.load(Relaxed) < span.end && span.start < slot.end.load(Relaxed))
    }

    /// Whether some memory is watched closely, so that it is worth asking the judge for a [`Window`](super::Window).
    #[inline]
    pub fn has_close_watch(&self) -> bool {
        self.has_close_watch.load(Relaxed)
    }

    /// Forgets every span. That is for the child of a fork, which never drops its parent's judge.
    pub fn clear(&self) {
        self.used.store(0, Relaxed);
    }

    /// Only one thread at a time may insert, or drop the result.
    pub(super) fn insert(&'static self, span: Span) -> Interest {
        let growth = |(_, slot): &(usize, &Slot)| {
            slot.start.load(Relaxed).saturating_sub(span.start)
                + span.end.saturating_sub(slot.end.load(Relaxed))
        };
        let free = self.used.load(Relaxed).trailing_ones() as usize;
        let nearest =
            self.used().min_by_key(growth).filter(|it| free == self.slots.len() || growth(it) <= span.len());
        let Some((index, slot)) = nearest else {
            self.slots[free].start.store(span.start, Relaxed);
            self.slots[free].end.store(span.end, Relaxed);
            self.slots[free].users.store(1, Relaxed);
            self.used.fetch_or(1 << free, Relaxed);
            return Interest(self, free);
        };
        slot.start.fetch_min(span.start, Relaxed);
        slot.end.fetch_max(span.end, Relaxed);
        slot.users.fetch_add(1, Relaxed);
        Interest(self, index)
    }
}

/// Keeps a span in the filter until it is dropped.
pub struct Interest(&'static Filter, usize);

impl Drop for Interest {
    fn drop(&mut self) {
        if self.0.slots[self.1].users.fetch_sub(1, Relaxed) == 1 {
            self.0.used.fetch_and(!(1 << self.1), Relaxed);
        }
    }
}
