//! Hides coarse-grained SVM from the host while it is not mapped.
//!
//! Only on a CPU device is such memory known to be ordinary pages. The device needs them too, so they are open
//! whenever any command runs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use clinch_model::Site;
use clinch_model::region::Span;

use super::limits::MOST_HIDDEN;
use super::lock;
use crate::os::memory::{Access, set_access, whole_pages};

struct Hidden {
    allocation: Span,
    context: usize,
    maps: usize,
    /// The map that opened it for writing, until the next unmap.
    writer: Option<Site>,
}

struct HiddenSvm {
    /// By address.
    hidden: BTreeMap<usize, Hidden>,
    openings: usize,
}

static HIDDEN: Mutex<HiddenSvm> = Mutex::new(HiddenSvm { hidden: BTreeMap::new(), openings: 0 });

impl Hidden {
    fn set_open(&self, open: bool) {
        let access = if open { Access::ReadWrite } else { Access::None };
        // SAFETY: these pages lie inside one live allocation, which the host may not touch while they are shut.
        unsafe { set_access(&whole_pages(&self.allocation), access) };
    }
}

impl HiddenSvm {
    fn set_unmapped_open(&self, open: bool) {
        self.hidden.values().filter(|hidden| hidden.maps == 0).for_each(|hidden| hidden.set_open(open));
    }
}

/// # Safety
/// `allocation` is coarse-grained SVM in ordinary memory, and is given to [`reveal`] before it is freed.
pub unsafe fn hide(allocation: Span, context: usize) {
    let mut all = lock(&HIDDEN);
    if all.hidden.len() < MOST_HIDDEN {
        let hidden = Hidden { allocation, context, maps: 0, writer: None };
        hidden.set_open(all.openings > 0);
        all.hidden.insert(hidden.allocation.start, hidden);
    }
}

/// Leaves open for good each allocation that `chosen` picks by its bytes and its context.
pub fn reveal(chosen: impl Fn(&Span, usize) -> bool) {
    lock(&HIDDEN).hidden.retain(|_, hidden| {
        let revealed = chosen(&hidden.allocation, hidden.context);
        if revealed {
            hidden.set_open(true);
        }
        !revealed
    });
}

/// Counts a map, or with -1 an unmap, of the allocation around `address`.
pub fn count_map(address: usize, change: isize, writer: Option<Site>) {
    let mut all = lock(&HIDDEN);
    let is_open = all.openings > 0;
    if let Some(hidden) = all.hidden.values_mut().find(|hidden| hidden.allocation.contains(&address)) {
        hidden.maps = hidden.maps.saturating_add_signed(change);
        hidden.writer = writer;
        hidden.set_open(is_open || hidden.maps > 0);
    }
}

/// `None` unless `address` is in a hidden allocation. Then the map by which the host is writing it, if any.
pub fn writer_of(address: usize) -> Option<Option<Site>> {
    let all = lock(&HIDDEN);
    all.hidden
        .values()
        .find(|hidden| hidden.allocation.contains(&address))
        .map(|hidden| hidden.writer.clone())
}

/// Keeps all hidden memory open while it lasts.
pub struct OpenSvm(());

impl OpenSvm {
    /// `None` if nothing is hidden.
    pub fn new() -> Option<OpenSvm> {
        let mut all = lock(&HIDDEN);
        if all.hidden.is_empty() {
            return None;
        }
        all.openings += 1;
        if all.openings == 1 {
            all.set_unmapped_open(true);
        }
        Some(OpenSvm(()))
    }
}

impl Drop for OpenSvm {
    fn drop(&mut self) {
        let mut all = lock(&HIDDEN);
        all.openings -= 1;
        if all.openings == 0 {
            all.set_unmapped_open(false);
        }
    }
}
