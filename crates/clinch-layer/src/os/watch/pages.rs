//! Page protection, for pages that lie wholly inside watched memory.
//!
//! The table of protected spans takes no lock, because the fault handler and the child of a fork need it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use clinch_model::region::{Region, Span, intersect};

use super::limits::{MOST_PROTECTED, MOST_PROTECTED_ROWS};
use super::methods::Method;
use super::signals;
use crate::os::maps::{self, Kind, Mapping};
use crate::os::memory::{self, Access, set_access};
use crate::os::threads;

/// A protected span. It is free if `end` is 0.
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    unreadable: AtomicBool,
}

impl Slot {
    fn span(&self) -> Span {
        let end = self.end.load(SeqCst);
        self.start.load(SeqCst)..end
    }

    fn lift(&self) {
        let span = self.span();
        if !span.is_empty() {
            // SAFETY: this undoes what `protect` did to pages that were readable and writable.
            unsafe { set_access(&span, Access::ReadWrite) };
            self.unreadable.store(false, SeqCst);
        }
    }
}

static SLOTS: [Slot; MOST_PROTECTED] = [const {
    Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0), unreadable: AtomicBool::new(false) }
}; MOST_PROTECTED];
static PROTECTED: AtomicUsize = AtomicUsize::new(0);
static LIFTED: AtomicUsize = AtomicUsize::new(0);

/// Keeps some pages protected. Made and dropped only under the checker's lock.
pub struct Protection(&'static Slot);

impl Drop for Protection {
    fn drop(&mut self) {
        self.0.lift();
        LIFTED.fetch_add(1, SeqCst);
        self.0.end.store(0, SeqCst);
        PROTECTED.fetch_sub(1, SeqCst);
    }
}

/// Protects the whole pages of `region` against writes and, if `reads`, against reads too.
///
/// # Safety
/// The bytes are data of the program, and stay allocated until the result is dropped.
pub unsafe fn protect(region: &Region, reads: bool) -> Vec<Protection> {
    let changes = threads::changes();
    let whole_pages = region.rows().take(MOST_PROTECTED_ROWS).map(|row| memory::whole_pages(&row));
    let mut whole_pages = whole_pages.filter(|span| !span.is_empty()).peekable();
    if whole_pages.peek().is_none() || !Method::Pages.is_allowed() || !signals::every_thread_takes_faults() {
        return Vec::new();
    }
    let maps = maps::plain_memory().unwrap_or_default();
    let protect = |span: Span| {
        let slot = SLOTS.iter().find(|slot| slot.end.load(SeqCst) == 0)?;
        slot.start.store(span.start, SeqCst);
        slot.end.store(span.end, SeqCst);
        slot.unreadable.store(reads, SeqCst);
        PROTECTED.fetch_add(1, SeqCst);
        let protection = Protection(slot);
        // SAFETY: the pages are the program's, and were found to be readable and writable.
        unsafe { set_access(&span, if reads { Access::None } else { Access::Read }) }.then_some(protection)
    };
    let protections = whole_pages.filter(|span| is_plain_memory(&maps, span)).filter_map(protect).collect();
    if threads::changes() == changes || signals::every_thread_takes_faults() {
        protections
    } else {
        Vec::new()
    }
}

/// Whether all of `span` is readable and writable, so that it can be restored, and none of it is a device's.
fn is_plain_memory(maps: &[Mapping], span: &Span) -> bool {
    let parts = maps.iter().filter(|it| it.kind != Kind::Stack).filter_map(|it| intersect(&it.span, span));
    parts.map(|part| part.len()).sum::<usize>() == span.len()
}

/// Whether reading `span` would fault.
pub fn hides(span: &Span) -> bool {
    PROTECTED.load(SeqCst) > 0
        && SLOTS.iter().any(|slot| slot.unreadable.load(SeqCst) && intersect(&slot.span(), span).is_some())
}

/// Makes the protected span around `address` accessible. `false` if there is none.
pub fn lift_at(address: usize) -> bool {
    SLOTS.iter().filter(|slot| slot.span().contains(&address)).map(Slot::lift).count() > 0
}

/// How many protections have ended. A fault may be due to one that ended before the handler could look.
pub fn lifted() -> usize {
    LIFTED.load(SeqCst)
}

/// Makes every protected span accessible. `false` if there is none.
pub fn lift_each() -> bool {
    let any = PROTECTED.load(SeqCst) > 0;
    SLOTS.iter().filter(|_| any).for_each(Slot::lift);
    any
}

/// For the child of a fork, where nothing is watched.
pub fn lift_all() {
    for slot in &SLOTS {
        slot.lift();
        slot.end.store(0, SeqCst);
    }
    PROTECTED.store(0, SeqCst);
}
