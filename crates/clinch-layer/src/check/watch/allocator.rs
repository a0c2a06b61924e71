//! The layer's allocator. A trap may interrupt `malloc` itself, so while one is handled memory comes from elsewhere.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Enough for some thousand findings. Untouched pages cost nothing. Once it is used up, `malloc` has to do.
const RESERVE_BYTES: usize = 32 << 20;

struct Allocator {
    reserve: UnsafeCell<[u8; RESERVE_BYTES]>,
    used: AtomicUsize,
    /// How many threads are in a handler.
    handlers: AtomicUsize,
}

// SAFETY: each byte of the reserve is handed out once.
unsafe impl Sync for Allocator {}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator {
    reserve: UnsafeCell::new([0; RESERVE_BYTES]),
    used: AtomicUsize::new(0),
    handlers: AtomicUsize::new(0),
};

thread_local!(static IN_HANDLER: Cell<bool> = const { Cell::new(false) });

/// Runs `work` without any call to `malloc` or `free`.
pub fn without_malloc<T>(work: impl FnOnce() -> T) -> T {
    ALLOCATOR.handlers.fetch_add(1, Relaxed);
    let before = IN_HANDLER.replace(true);
    let result = work();
    IN_HANDLER.set(before);
    ALLOCATOR.handlers.fetch_sub(1, Relaxed);
    result
}

impl Allocator {
    #[inline]
    fn avoids_malloc(&self) -> bool {
        self.handlers.load(Relaxed) > 0 && IN_HANDLER.get() && self.used.load(Relaxed) < RESERVE_BYTES
    }

    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let room = layout.size() + layout.align();
        let offset = self.used.fetch_add(room, Relaxed);
        let start = self.reserve.get().cast::<u8>().wrapping_add(offset);
        (offset + room <= RESERVE_BYTES).then(|| start.wrapping_add(start.align_offset(layout.align())))
    }
}

// SAFETY: blocks come from the system or from the reserve, and only the system's go back to it.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is the caller's.
        self.avoids_malloc()
            .then(|| self.take(layout))
            .flatten()
            .unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block.addr().wrapping_sub(self.reserve.get().addr()) >= RESERVE_BYTES && !self.avoids_malloc() {
            // SAFETY: the block is the system's.
            unsafe { System.dealloc(block, layout) };
        }
    }
}
