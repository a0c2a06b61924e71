//! Host memory that a device reaches directly.

use super::{
    Element, byte_len,
    size_class::{Shelves, size_class},
};
use crate::{
    Error, Result,
    driver::{self, Context, Handle, HostSpan, MapMode, Memory, Operation, Queue, process},
    sync::Mutex,
};
use std::{
    collections::BTreeMap,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
    sync::{Arc, OnceLock},
};

/// A buffer that stays mapped for its whole life, which is how OpenCL hands out pinned memory.
struct Mapped {
    memory: Arc<Memory>,
    address: driver::Mapped,
}

pub(crate) struct PinnedPool {
    context: Arc<Context>,
    queue: Queue,
    largest: usize,
    state: Mutex<State>,
}

struct State {
    shelves: Shelves<Mapped>,
    limit: usize,
    /// The size of every block, free or not, by its address.
    blocks: BTreeMap<usize, usize>,
}

impl PinnedPool {
    pub(crate) fn new(context: &Arc<Context>, limit: usize, largest: usize) -> Result<Self> {
        let state = Mutex::new(State { shelves: Shelves::default(), limit, blocks: BTreeMap::new() });
        Ok(Self { context: context.clone(), queue: Queue::new(context, false)?, largest, state })
    }

    pub(crate) fn held_bytes(&self) -> u64 {
        self.state.lock().blocks.values().map(|size| *size as u64).sum()
    }

    pub(super) fn contains(&self, span: HostSpan) -> bool {
        let state = self.state.lock();
        let before = state.blocks.range(..=span.address()).next_back();
        before.is_some_and(|(start, size)| span.address() + span.len() <= start + size)
    }

    /// The block holds whatever its last user left in it.
    pub(super) fn take(self: &Arc<Self>, bytes: usize) -> Result<PinnedBlock> {
        process::ensure_usable()?;
        if bytes > self.largest {
            let detail =
                format!("{bytes} pinned bytes were asked for, and one buffer holds at most {}", self.largest);
            return Err(Error::DeviceFull { detail });
        }
        let size = size_class(bytes).min(self.largest);
        let reused = self.state.lock().shelves.take(size, |_| true);
        let mapped = match reused.map_or_else(|| self.allocate(size), Ok) {
            Err(Error::DeviceFull { .. }) => {
                self.trim_to(0);
                self.allocate(size)
            }
            mapped => mapped,
        }?;
        Ok(PinnedBlock { start: mapped.address.start, mapped: Some(mapped), size, pool: self.clone() })
    }

    fn allocate(&self, size: usize) -> Result<Mapped> {
        let (memory, address) =
            (Arc::new(Memory::buffer(&self.context, size, true)?), Arc::new(OnceLock::new()));
        let map = Operation::Map {
            memory: memory.clone(),
            bytes: 0..size,
            mode: MapMode::Edit,
            address: address.clone(),
        };
        let event = self.queue.enqueue_with_event(&map, &[])?;
        let mapped = Mapped { memory, address: *address.get().expect("an enqueued map has an address") };
        // Only its event tells whether the map worked.
        if let Err(error) = event.wait("mapping pinned memory") {
            self.unmap(&mapped);
            return Err(error);
        }
        self.state.lock().blocks.insert(mapped.address.start.0.addr(), size);
        Ok(mapped)
    }

    /// If this fails there is nobody to tell, and releasing the buffer is all that is left to do anyway.
    fn unmap(&self, mapped: &Mapped) {
        let unmap =
            Operation::Unmap { memory: mapped.memory.clone(), address: Arc::new(mapped.address.into()) };
        let _ = self.queue.run(&unmap);
    }

    pub(crate) fn trim_to(&self, limit: usize) {
        let mut state = self.state.lock();
        let evicted = state.shelves.evict_to(limit);
        for (_, mapped) in &evicted {
            state.blocks.remove(&mapped.address.start.0.addr());
        }
        drop(state);
        evicted.iter().for_each(|(_, mapped)| self.unmap(mapped));
    }

    /// Blocks that the program still holds are freed when it drops them.
    pub(crate) fn close(&self) {
        self.state.lock().limit = 0;
        self.trim_to(0);
    }
}

pub(super) struct PinnedBlock {
    start: Handle,
    mapped: Option<Mapped>,
    size: usize,
    pool: Arc<PinnedPool>,
}

impl PinnedBlock {
    /// # Safety
    /// The block must be kept, and not used otherwise, until everything that uses the span has finished.
    pub(super) unsafe fn span(&self, len: usize) -> HostSpan {
        // SAFETY: the block is mapped for reading and writing, and the caller vouches for the rest.
        unsafe { HostSpan::new(self.start.0.cast(), self.size) }.part(0..len)
    }
}

impl Drop for PinnedBlock {
    fn drop(&mut self) {
        if process::is_forked() {
            return;
        }
        let mut state = self.pool.state.lock();
        self.mapped.take().into_iter().for_each(|mapped| state.shelves.put(self.size, mapped));
        let exceeded = Some(state.limit).filter(|limit| state.shelves.bytes() > *limit);
        drop(state);
        exceeded.into_iter().for_each(|limit| self.pool.trim_to(limit));
    }
}

/// Host memory that its context's device reads and writes directly, with no staging copy.
///
/// It is used like a slice. Getting it is slow the first time, so keep it for many transfers.
///
/// ```
/// # let gpu = clinch::Context::new()?;
/// let mut frame = gpu.pinned::<u16>(1024)?;
/// let mut buffer = gpu.buffer(frame.len())?;
/// for value in 1..=3 {
///     frame.fill(value);
///     frame = buffer.write(frame)?.wait()?; // the upload takes it, and gives it back
/// }
/// assert_eq!(buffer.download_into(frame)?.wait()?[..], [3; 1024]);
/// # Ok::<(), clinch::Error>(())
/// ```
pub struct Pinned<T> {
    block: Option<PinnedBlock>,
    len: usize,
    element: PhantomData<T>,
}

crate::debug!([T] Pinned<T>, |pinned| len: pinned.len);

impl<T: Element> Pinned<T> {
    pub(crate) fn zeroed(pool: &Arc<PinnedPool>, len: usize) -> Result<Self> {
        let bytes = byte_len::<T>(len)?;
        let pinned =
            Self { block: (len > 0).then(|| pool.take(bytes)).transpose()?, len, element: PhantomData };
        if !pinned.start().is_aligned() {
            return Err(Error::unsupported(format!("pinned memory aligned to {} bytes", align_of::<T>())));
        }
        // SAFETY: the block is ours and holds `len` elements, for which zeros are valid.
        process::touching_driver_memory(|| unsafe { pinned.start().write_bytes(0, len) });
        Ok(pinned)
    }

    fn start(&self) -> *mut T {
        self.block.as_ref().map_or(NonNull::dangling().as_ptr(), |block| block.start.0.cast())
    }
}

impl<T: Element> Deref for Pinned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are aligned and initialised, and a transfer that changes them owns `self`.
        unsafe { slice::from_raw_parts(self.start(), self.len) }
    }
}

impl<T: Element> DerefMut for Pinned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and `self` is the only way to them.
        unsafe { slice::from_raw_parts_mut(self.start(), self.len) }
    }
}
