//! A mirror's host side where the device has memory of its own: a copy, and what differs between the two.

use crate::{
    Element, Error, Result,
    buffer::Opening,
    driver::{Handle, HostSpan, Shape},
    memory::{Object, Owner, Region},
    schedule::{Command, Dependency, Work, without_waiting},
};
use rangemap::RangeSet;
use std::{ops::Range, sync::Arc};

/// A transfer costs about as much as moving this many more bytes, so edits that lie closer travel together.
const WORTH_BRIDGING: usize = 4096;

/// A vector's allocation. Transfers hold on to it, so it outlives growth and the mirror itself.
struct Storage {
    start: Handle,
    _vector: Box<dyn Send + Sync>,
}

impl Storage {
    fn of<T: Element>(mut vector: Vec<T>) -> Arc<Self> {
        Arc::new(Self { start: Handle(vector.as_mut_ptr().cast()), _vector: Box::new(vector) })
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.start.0.cast::<u8>().wrapping_add(offset)
    }
}

struct InFlight {
    bytes: Range<usize>,
    uploads: bool,
    command: Arc<Command>,
}

/// All measures are in bytes. The first `len` of the storage are initialised.
pub(crate) struct HostCopy {
    storage: Arc<Storage>,
    len: usize,
    /// Everything from here on is new on the host. Keeping it out of `edited` makes a push cheap.
    appended_from: usize,
    edited: RangeSet<usize>,
    /// What the device has changed, and no download has been started for.
    outdated: RangeSet<usize>,
    /// Failed downloads stay, so that their bytes keep giving the error.
    transfers: Vec<InFlight>,
}

impl HostCopy {
    pub(super) fn of<T: Element>(vector: Vec<T>) -> Self {
        let (len, storage) = (size_of_val(&*vector), Storage::of(vector));
        Self {
            storage,
            len,
            appended_from: 0,
            edited: RangeSet::new(),
            outdated: RangeSet::new(),
            transfers: Vec::new(),
        }
    }

    pub(super) fn upload_changes(&mut self, object: &Object) -> Result<()> {
        if self.appended_from < self.len {
            self.edited.insert(self.appended_from..self.len);
            self.appended_from = self.len;
        }
        while let Some(run) = self.next_run() {
            self.transfer(object, run.clone(), true)?;
            self.edited.remove(run);
        }
        Ok(())
    }

    /// The first edit, with those after it that only a little current data separates.
    fn next_run(&self) -> Option<Range<usize>> {
        let mut edits = self.edited.iter();
        let mut run = edits.next()?.clone();
        for edit in edits {
            let gap = run.end..edit.start;
            if gap.len() > WORTH_BRIDGING
                || self.outdated.overlaps(&gap)
                || !self.in_the_way(&gap, false).is_empty()
            {
                break;
            }
            run.end = edit.end;
        }
        Some(run)
    }

    fn transfer(&mut self, object: &Object, bytes: Range<usize>, uploads: bool) -> Result<()> {
        let (region, storage) = (Region::new(object, bytes.clone()), self.storage.clone());
        // SAFETY: the payload keeps the storage, and the host waits for `transfers` before it touches their bytes.
        let host = unsafe { HostSpan::new(storage.at(bytes.start), bytes.len()) };
        let access = if uploads { region.overwritten() } else { region.read() };
        let owner = Owner::Command(Box::new(move || drop(storage)));
        // The memory is the mirror's own, so waiting for room would bound nothing.
        let command = without_waiting(|| {
            object.context.core.transfer(access, Shape::Linear(bytes.start), host, owner)
        })?;
        if self.transfers.len() == self.transfers.capacity() {
            self.transfers.retain(|old| !old.command.has_succeeded());
        }
        self.transfers.push(InFlight { bytes, uploads, command });
        Ok(())
    }

    /// The transfers that must succeed before the host reads these bytes, or changes them.
    pub(super) fn in_the_way(&self, bytes: &Range<usize>, changes: bool) -> Vec<Arc<Command>> {
        let overlapping =
            self.transfers.iter().filter(|old| old.bytes.start < bytes.end && bytes.start < old.bytes.end);
        let conflicting = overlapping.filter(|old| (changes || !old.uploads) && !old.command.has_succeeded());
        conflicting.map(|old| old.command.clone()).collect()
    }

    pub(super) fn device_wrote(&mut self, object: &Object, bytes: &Range<usize>) {
        if bytes.is_empty() {
            return;
        }
        self.outdated.insert(bytes.clone());
        // A download whose future was dropped may still have to copy its bytes out of pinned memory. The lanes do
        // not order that step, so without this it could land on top of the next download.
        for command in self.in_the_way(bytes, false).into_iter().filter(|command| !command.is_done()) {
            let (core, after) = (&object.context.core, Dependency { command, needs_result: false });
            let untouched = Region::new(object, 0..0).updated();
            // If this is refused, so is every later download.
            let _ = without_waiting(|| core.submit_after(&[untouched], Some(after), 0, Work::Join));
        }
    }

    /// # Safety
    /// The mirror must stay borrowed for `'a`, and exclusively if the host `changes` the bytes.
    pub(super) unsafe fn open<'a>(
        &mut self,
        object: &Object,
        bytes: Range<usize>,
        changes: bool,
    ) -> Result<Opening<'a>> {
        if !bytes.is_empty() {
            let stale: Vec<_> = self.outdated.overlapping(&bytes).cloned().collect();
            for stale in stale.into_iter().map(|stale| stale.start.max(bytes.start)..stale.end.min(bytes.end))
            {
                self.transfer(object, stale.clone(), false)?;
                self.outdated.remove(stale);
            }
        }
        let commands = self.in_the_way(&bytes, changes);
        // SAFETY: only outdated bytes are ever downloaded, and these become so only under an exclusive borrow.
        Ok(unsafe { Opening::after(commands, self.storage.at(bytes.start), bytes.len()) })
    }

    /// Call this when the bytes are current and an edit is about to begin.
    pub(super) fn host_writes(&mut self, bytes: Range<usize>) {
        if !bytes.is_empty() {
            self.edited.insert(bytes);
        }
    }

    fn wait_for(&self, bytes: Range<usize>, changes: bool) -> Result<()> {
        self.in_the_way(&bytes, changes).iter().try_for_each(|command| {
            command.wait();
            command.report()
        })
    }

    /// Lengthens the copy, within its capacity, and gives the place of the new bytes. The caller must set them.
    pub(super) fn append(&mut self, bytes: usize) -> Result<*mut u8> {
        self.wait_for(self.len..self.len + bytes, true)?;
        self.len += bytes;
        Ok(self.storage.at(self.len - bytes))
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.edited.remove(len..usize::MAX);
        self.outdated.remove(len..usize::MAX);
        (self.len, self.appended_from) = (len, self.appended_from.min(len));
    }

    /// Moves to storage for `capacity` elements. Uploads in flight keep the old one.
    pub(super) fn grow<T: Element>(&mut self, capacity: usize) -> Result<()> {
        let mut vector = Vec::<T>::new();
        vector
            .try_reserve_exact(capacity)
            .map_err(|error| Error::host(format!("{error}; use a smaller mirror")))?;
        self.wait_for(0..self.len, false)?;
        let storage = Storage::of(vector);
        // SAFETY: both hold `len` bytes, and no download is changing the old ones.
        unsafe { storage.at(0).copy_from_nonoverlapping(self.storage.at(0), self.len) };
        self.storage = storage;
        self.transfers.clear();
        Ok(())
    }
}
