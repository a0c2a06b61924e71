//! Page protection, for pages that lie wholly inside watched memory.
//!
//! The table of protected spans takes no lock, because the fault handler and the child of a fork need it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use clinch_model::region::{Span, intersect};

use super::signals;
use crate::check::interpose::memory::protect as set_access;
use crate::check::means::Means;

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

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
            set_access(&span, READ_WRITE);
            self.unreadable.store(false, SeqCst);
        }
    }
}

static SLOTS: [Slot; 128] = [const {
    Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0), unreadable: AtomicBool::new(false) }
}; 128];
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

/// Protects the whole pages of each span against writes and, if `reads`, against reads too.
pub fn protect(spans: impl Iterator<Item = Span>, reads: bool) -> Vec<Protection> {
    // SAFETY: this only reads a constant of the system.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let whole_pages = spans.map(|span| span.start.next_multiple_of(page)..span.end / page * page);
    let mut whole_pages = whole_pages.filter(|span| !span.is_empty()).peekable();
    if whole_pages.peek().is_none() || !Means::Pages.is_allowed() || !signals::take_over(libc::SIGSEGV) {
        return Vec::new();
    }
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let protect = |span: Span| {
        let slot = SLOTS.iter().find(|slot| slot.end.load(SeqCst) == 0)?;
        slot.start.store(span.start, SeqCst);
        slot.end.store(span.end, SeqCst);
        slot.unreadable.store(reads, SeqCst);
        PROTECTED.fetch_add(1, SeqCst);
        let protection = Protection(slot);
        set_access(&span, if reads { libc::PROT_NONE } else { libc::PROT_READ }).then_some(protection)
    };
    whole_pages.filter(|span| is_plain_memory(&maps, span)).filter_map(protect).collect()
}

/// Whether all of `span` is readable and writable, so that it can be restored, and none of it is a device's.
fn is_plain_memory(maps: &str, span: &Span) -> bool {
    let plain_bytes = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let mapping = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let (shared, access, path) =
            (intersect(&mapping, span)?, fields.next()?, fields.nth(3).unwrap_or(""));
        let special = path == "[stack]" || (path.starts_with("/dev/") && path != "/dev/zero");
        (access.starts_with("rw-") && !special).then_some(shared.len())
    };
    maps.lines().filter_map(plain_bytes).sum::<usize>() == span.len()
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

/// For the child of a fork, where nothing is watched.
pub fn lift_all() {
    for slot in &SLOTS {
        slot.lift();
        slot.end.store(0, SeqCst);
    }
    PROTECTED.store(0, SeqCst);
}
