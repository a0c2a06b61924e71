//! Hides coarse-grained SVM from the host while it is not mapped.
//!
//! Only on a CPU device is such memory known to be ordinary pages. The device needs them too, so they are open
//! whenever any command runs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use clinch_model::Site;
use clinch_model::region::Span;

use super::lock;

/// Each hidden allocation costs two system calls for every batch of commands.
const MOST_HIDDEN: usize = 32;

struct Hidden {
    allocation: Span,
    context: usize,
    maps: usize,
    /// The map that opened it for writing, until the next unmap.
    writer: Option<Site>,
}

struct Veil {
    /// By address.
    hidden: BTreeMap<usize, Hidden>,
    lifts: usize,
}

static VEIL: Mutex<Veil> = Mutex::new(Veil { hidden: BTreeMap::new(), lifts: 0 });

pub fn page_size() -> usize {
    // SAFETY: this only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl Hidden {
    fn set_open(&self, open: bool) {
        let page = page_size();
        let pages = self.allocation.start.next_multiple_of(page)..self.allocation.end / page * page;
        let access = if open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        // SAFETY: these pages lie inside one live allocation, which the host may not touch while they are shut.
        unsafe { libc::mprotect(pages.start as _, pages.len(), access) };
    }
}

impl Veil {
    fn set_unmapped_open(&self, open: bool) {
        self.hidden.values().filter(|hidden| hidden.maps == 0).for_each(|hidden| hidden.set_open(open));
    }
}

/// # Safety
/// `allocation` is coarse-grained SVM in ordinary memory, and is given to [`reveal`] before it is freed.
pub unsafe fn hide(allocation: Span, context: usize) {
    let mut veil = lock(&VEIL);
    if veil.hidden.len() < MOST_HIDDEN {
        let hidden = Hidden { allocation, context, maps: 0, writer: None };
        hidden.set_open(veil.lifts > 0);
        veil.hidden.insert(hidden.allocation.start, hidden);
    }
}

/// Leaves open for good each allocation that `chosen` picks by its bytes and its context.
pub fn reveal(chosen: impl Fn(&Span, usize) -> bool) {
    lock(&VEIL).hidden.retain(|_, hidden| {
        let revealed = chosen(&hidden.allocation, hidden.context);
        if revealed {
            hidden.set_open(true);
        }
        !revealed
    });
}

/// Counts a map, or with -1 an unmap, of the allocation around `address`.
pub fn count_map(address: usize, change: isize, writer: Option<Site>) {
    let mut veil = lock(&VEIL);
    let lifted = veil.lifts > 0;
    if let Some(hidden) = veil.hidden.values_mut().find(|hidden| hidden.allocation.contains(&address)) {
        hidden.maps = hidden.maps.saturating_add_signed(change);
        hidden.writer = writer;
        hidden.set_open(lifted || hidden.maps > 0);
    }
}

/// `None` unless `address` is in a hidden allocation. Then the map by which the host is writing it, if any.
pub fn writer_of(address: usize) -> Option<Option<Site>> {
    let veil = lock(&VEIL);
    veil.hidden
        .values()
        .find(|hidden| hidden.allocation.contains(&address))
        .map(|hidden| hidden.writer.clone())
}

/// Keeps all hidden memory open while it lasts.
pub struct Lift(());

impl Lift {
    /// `None` if nothing is hidden.
    pub fn new() -> Option<Lift> {
        let mut veil = lock(&VEIL);
        if veil.hidden.is_empty() {
            return None;
        }
        veil.lifts += 1;
        if veil.lifts == 1 {
            veil.set_unmapped_open(true);
        }
        Some(Lift(()))
    }
}

impl Drop for Lift {
    fn drop(&mut self) {
        let mut veil = lock(&VEIL);
        veil.lifts -= 1;
        if veil.lifts == 0 {
            veil.set_unmapped_open(false);
        }
    }
}
