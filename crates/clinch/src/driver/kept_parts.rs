//! Sub-buffers for drivers whose lists of them are fragile.
//!
//! NVIDIA's driver crashes if a sub-buffer is made or deleted while a command on one of its relatives is
//! enqueued. It also crashes if overlapping ones are deleted in any order but newest first. So sub-buffers are
//! kept until their buffer goes and then deleted in that order, and while there are any, enqueues take turns.

use super::memory::Reference;
use crate::{Result, sync::Mutex};
use std::{
    cmp::Reverse,
    collections::hash_map::{Entry, HashMap},
    ffi::c_void,
    ops::Range,
    sync::{PoisonError, RwLock, RwLockWriteGuard},
};

/// How many there are in the process, since contexts can share buffers.
static KEPT: RwLock<usize> = RwLock::new(0);

fn alone() -> RwLockWriteGuard<'static, usize> {
    KEPT.write().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub(super) fn in_turn<R>(enqueue: impl FnOnce() -> R) -> R {
    let beside_others = Some(KEPT.read().unwrap_or_else(PoisonError::into_inner)).filter(|kept| **kept == 0);
    let _alone = beside_others.is_none().then(alone);
    enqueue()
}

/// By their bytes, each with the number of those that were made before it.
#[derive(Default)]
pub(super) struct KeptParts(Mutex<HashMap<Range<usize>, (Reference, usize)>>);

impl KeptParts {
    pub(super) fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// The handle is alive for as long as `self` is.
    pub(super) fn get(
        &self,
        bytes: Range<usize>,
        create: impl FnOnce() -> Result<Reference>,
    ) -> Result<*mut c_void> {
        let mut parts = self.0.lock();
        let older = parts.len();
        match parts.entry(bytes) {
            Entry::Occupied(known) => Ok(known.get().0.raw()),
            Entry::Vacant(new) => {
                let mut kept = alone();
                let (part, _) = new.insert((create()?, older));
                *kept += 1;
                Ok(part.raw())
            }
        }
    }
}

impl Drop for KeptParts {
    fn drop(&mut self) {
        let mut parts: Vec<_> = self.0.get_mut().drain().map(|(_, part)| part).collect();
        if !parts.is_empty() {
            parts.sort_by_key(|(_, older)| Reverse(*older));
            let mut kept = alone();
            *kept -= parts.len();
            drop(parts);
        }
    }
}
