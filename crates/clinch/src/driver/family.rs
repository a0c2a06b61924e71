//! Sub-buffers on drivers whose lists of them are fragile.
//!
//! A *family* is a buffer with its sub-buffers. NVIDIA's driver and PoCL 7 crash if a sub-buffer is made or deleted
//! while another thread enqueues a command on its family, or if one is released while such a command runs. NVIDIA's
//! also crashes unless overlapping ones are deleted newest first. So on those drivers:
//!
//! - each family has a lock, which is held to enqueue on it and to make or delete a sub-buffer;
//! - every handle to a sub-buffer, and every command in flight on a family that has any, holds a [`Lease`];
//! - sub-buffers are deleted all together, newest first, and only when there is no lease.

use super::{Memory, Operation, memory::Reference};
use crate::{
    Result,
    sync::{Instant, thread},
};
use smallvec::SmallVec;
use std::{collections::HashMap, ffi::c_void, ops::Range, sync::Arc, time::Duration};

/// With this many sub-buffers a family is crowded, and callers avoid asking for new ones.
const CROWDED: usize = 128;
/// Up to this many stay while nothing uses them, because a loop is likely to ask for them again.
const KEPT_IDLE: usize = 16;
/// How long deleting waits for the driver's own threads to give up their references.
const SETTLING: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Family {
    /// Oldest first.
    parts: Vec<Reference>,
    /// Positions in `parts`, by the bytes of each.
    positions: HashMap<Range<usize>, usize>,
    leases: usize,
    /// The driver still uses a command's memory objects for a moment after it reports the command as complete.
    lets_go_late: bool,
}

impl Family {
    pub(super) fn new(lets_go_late: bool) -> Self {
        let mut family = Self::default();
        family.lets_go_late = lets_go_late;
        family
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.parts.len() >= CROWDED
    }

    pub(super) fn has(&self, bytes: &Range<usize>) -> bool {
        self.positions.contains_key(bytes)
    }

    /// The sub-buffer for these bytes, which stays alive for as long as there is a lease.
    pub(super) fn part(
        &mut self,
        bytes: Range<usize>,
        create: impl FnOnce(Range<usize>) -> Result<Reference>,
    ) -> Result<*mut c_void> {
        if !self.has(&bytes) {
            self.parts.push(create(bytes.clone())?);
            self.positions.insert(bytes.clone(), self.parts.len() - 1);
        }
        Ok(self.parts[self.positions[&bytes]].raw())
    }

    /// `whole` is the buffer of this family. The lease must not be dropped while the family is locked.
    pub(super) fn lease(&mut self, whole: &Arc<Memory>) -> Lease {
        self.leases += 1;
        Lease(whole.clone())
    }

    fn delete_parts(&mut self) {
        self.positions.clear();
        let start = Instant::now();
        while let Some(newest) = self.parts.pop() {
            // Otherwise the last release would be the driver's, on a thread that does not take this lock.
            while self.lets_go_late && newest.is_shared() && start.elapsed() < SETTLING {
                thread::yield_now();
            }
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.delete_parts();
    }
}

/// Keeps a buffer and all of its sub-buffers alive.
pub(super) struct Lease(Arc<Memory>);

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(mut family) = self.0.family() else { return };
        family.leases -= 1;
        if family.leases == 0 && family.parts.len() > KEPT_IDLE {
            family.delete_parts();
        }
    }
}

/// Runs `enqueue` with the families of the operation's memory locked, and adds the leases that its command needs.
#[inline]
pub(super) fn in_turn<R>(operation: &Operation, leases: &mut Vec<Lease>, enqueue: impl FnOnce() -> R) -> R {
    let mut buffers = SmallVec::<[&Arc<Memory>; 4]>::new();
    operation.for_each_memory(|memory| buffers.push(memory.whole()));
    let mut lock = |buffer| {
        let mut family = Memory::family(Arc::as_ref(buffer))?;
        if !family.is_empty() {
            leases.push(family.lease(buffer));
        }
        Some(family)
    };
    if let [only] = buffers[..] {
        let _locked = lock(only);
        return enqueue();
    }
    // Every thread takes the locks in one order, so that two cannot wait for each other.
    buffers.sort_unstable_by_key(|buffer| buffer.id);
    buffers.dedup_by_key(|buffer| buffer.id);
    let mut locked = SmallVec::<[_; 4]>::new();
    buffers.iter().for_each(|buffer| locked.push(lock(buffer)));
    enqueue()
}
