//! An allocator that counts bytes, and notices when memory that the driver may be using is freed.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static FREED_EARLY: AtomicUsize = AtomicUsize::new(0);

/// The first address of each transfer, with its event. An array, because the allocator looks at it.
static LOANS: Mutex<([(usize, usize); 4096], usize)> = Mutex::new(([(0, 0); 4096], 0));

pub fn live() -> usize {
    LIVE.load(SeqCst)
}

/// The most bytes that were live at once since the last call.
pub fn take_peak() -> usize {
    PEAK.swap(live(), SeqCst)
}

pub fn take_early_frees() -> usize {
    FREED_EARLY.swap(0, SeqCst)
}

/// The memory counts as the driver's until the library has been told that the event is over, however soon it really is.
pub fn lend(address: usize, event: usize) {
    let (loans, count) = &mut *LOANS.lock().unwrap();
    loans[*count] = (address, event);
    *count += 1;
}

pub fn end_loan(event: usize) {
    let (loans, count) = &mut *LOANS.lock().unwrap();
    if let Some(index) = loans[..*count].iter().position(|loan| loan.1 == event) {
        *count -= 1;
        loans.swap(index, *count);
    }
}

pub fn has_loans() -> bool {
    LOANS.lock().unwrap().1 > 0
}

pub fn end_all_loans() {
    LOANS.lock().unwrap().1 = 0;
}

pub fn note_freed(memory: Range<usize>) {
    if LOANS.lock().is_ok_and(|loans| loans.0[..loans.1].iter().any(|loan| memory.contains(&loan.0))) {
        FREED_EARLY.fetch_add(1, SeqCst);
    }
}

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), SeqCst) + layout.size(), SeqCst);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), SeqCst);
        note_freed(start.addr()..start.addr() + layout.size());
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}
