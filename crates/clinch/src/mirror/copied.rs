//! A mirror's host side where the device has memory of its own: a copy, and what differs between the two.

use crate::{
    Element, Error, Result,
    buffer::Opening,
    driver::{Handle, HostSpan, Shape, process},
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
    /// The bytes that the device has not changed since, so that the host still depends on this transfer for them.
    current: RangeSet<usize>,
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
        self.forget_failures();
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
                || self.in_the_way(&gap, false).next().is_some()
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
        let access = match uploads {
            // Nothing beyond the length matters, so this makes the device's side good again after a failure.
            true if bytes == (0..self.len) => Region::new(object, 0..object.size()).overwritten(),
            true => region.overwritten(),
            false => region.read(),
        };
        let owner = Owner::Command(Box::new(move || drop(storage)));
        // The memory is the mirror's own, so waiting for room would bound nothing.
        let command = without_waiting(|| {
            object.context.core.transfer(access, Shape::Linear(bytes.start), host, owner)
        })?;
        if self.transfers.len() == self.transfers.capacity() {
            self.transfers.retain(|old| !old.command.has_succeeded());
        }
        self.transfers.push(InFlight { current: [bytes.clone()].into(), bytes, uploads, command });
        Ok(())
    }

    /// The bytes of a failed download are outdated again. Downloading them anew gives the error for as long as the
    /// device's side has it, and the data once that has been overwritten.
    fn forget_failures(&mut self) {
        for old in self.transfers.extract_if(.., |old| old.command.has_failed()).filter(|old| !old.uploads) {
            self.outdated.extend(old.current);
        }
    }

    /// The transfers that must be over before the host reads these bytes, or changes them.
    fn in_the_way(&self, bytes: &Range<usize>, changes: bool) -> impl Iterator<Item = &InFlight> {
        let overlapping =
            self.transfers.iter().filter(|old| old.bytes.start < bytes.end && bytes.start < old.bytes.end);
        overlapping.filter(move |old| (changes || !old.uploads) && !old.command.has_succeeded())
    }

    /// Notes that the host's copy of these bytes no longer matters.
    fn supersede(&mut self, bytes: Range<usize>) {
        self.edited.remove(bytes.clone());
        self.transfers.iter_mut().for_each(|old| old.current.remove(bytes.clone()));
    }

    pub(super) fn device_wrote(&mut self, object: &Object, bytes: &Range<usize>) {
        let bytes = bytes.start..bytes.end.min(self.len);
        if bytes.is_empty() {
            return;
        }
        // Edits are left only if the command overwrote everything, so that they were not uploaded.
        self.appended_from = self.len;
        self.supersede(bytes.clone());
        self.outdated.insert(bytes.clone());
        // A download whose future was dropped may still have to copy its bytes out of pinned memory. The lanes do
        // not order that step, so without this it could land on top of the next download.
        for old in self.in_the_way(&bytes, false).filter(|old| !old.command.is_done()) {
            let command = old.command.clone();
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
        self.forget_failures();
        if !bytes.is_empty() {
            let stale: Vec<_> = self.outdated.overlapping(&bytes).cloned().collect();
            for stale in stale.into_iter().map(|stale| stale.start.max(bytes.start)..stale.end.min(bytes.end))
            {
                self.transfer(object, stale.clone(), false)?;
                self.outdated.remove(stale);
            }
        }
        // A transfer of bytes that the device has changed since is over before their new download is.
        let needed = self.in_the_way(&bytes, changes).filter(|old| old.current.overlaps(&bytes));
        let commands = needed.map(|old| old.command.clone()).collect();
        // SAFETY: only outdated bytes are ever downloaded, and these become so only under an exclusive borrow.
        Ok(unsafe { Opening::after(commands, self.storage.at(bytes.start), bytes.len()) })
    }

    /// Call this when the bytes are current and an edit is about to begin.
    pub(super) fn host_writes(&mut self, bytes: Range<usize>) {
        if !bytes.is_empty() {
            self.edited.insert(bytes);
        }
    }

    /// Waits until no transfer is in the way, whether it succeeds or not.
    fn wait_for(&mut self, bytes: Range<usize>, changes: bool) -> Result<()> {
        self.in_the_way(&bytes, changes).for_each(|old| old.command.wait());
        self.forget_failures();
        process::ensure_usable()
    }

    /// How many bytes at the start the device may have. Those after them have yet to be uploaded.
    pub(super) fn on_device(&self) -> usize {
        self.appended_from
    }

    /// Lengthens the copy, within its capacity, and gives the place of the new bytes. The caller must set them.
    pub(super) fn append(&mut self, bytes: usize) -> Result<*mut u8> {
        if !self.transfers.is_empty() {
            self.wait_for(self.len..self.len + bytes, true)?;
        }
        self.len += bytes;
        Ok(self.storage.at(self.len - bytes))
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.supersede(len..usize::MAX);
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
