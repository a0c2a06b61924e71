//! The ways in which memory goes away.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use clinch_model::region::Span;

use super::Next;
use crate::check::watch::{filter, stepping};
use crate::check::{self, thread};

static FREE: Next = Next::new(c"free");
static REALLOC: Next = Next::new(c"realloc");
static USABLE_SIZE: Next = Next::new(c"malloc_usable_size");
static MUNMAP: Next = Next::new(c"munmap");
static MREMAP: Next = Next::new(c"mremap");
static MPROTECT: Next = Next::new(c"mprotect");

/// Handles that the program has released, by a hash of their address.
static RELEASED: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];
/// The blocks behind the latest of them. While they wait here no new object gets their address, so a stale handle
/// is known for what it is.
static QUARANTINE: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
static QUARANTINED: AtomicUsize = AtomicUsize::new(0);

pub(super) fn prepare() {
    for next in [&FREE, &REALLOC, &USABLE_SIZE, &MUNMAP, &MREMAP, &MPROTECT] {
        next.address();
    }
}

/// Every way of freeing memory comes here first.
#[inline]
fn freed(span: Span, call: &'static str) {
    if crate::stress::watches_frees() {
        crate::stress::memory_freed(span.clone(), call);
    }
    if filter::may_hold(&span) {
        stepping::paused(|| check::freed(span, call));
    }
}

fn anything_is_watched() -> bool {
    !filter::is_empty() || crate::stress::watches_frees()
}

/// # Safety
/// `pointer` is null or a block of the allocator.
#[inline]
unsafe fn block_freed(pointer: *mut c_void, call: &'static str) {
    if (filter::has_any_from(pointer as usize) || crate::stress::watches_frees()) && !pointer.is_null() {
        // SAFETY: the caller vouches for the block.
        let size = unsafe { USABLE_SIZE.get::<unsafe extern "C" fn(*mut c_void) -> usize>()(pointer) };
        freed(pointer as usize..pointer as usize + size, call);
    }
}

fn released_slot(address: usize) -> &'static AtomicUsize {
    &RELEASED[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56]
}

/// Asks that the block at this address be kept from reuse for a while, once the driver frees it.
pub fn quarantine(handle: usize) {
    released_slot(handle).store(handle, Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(mut pointer: *mut c_void) {
    static LOOKING_UP: AtomicBool = AtomicBool::new(false);
    // The lookup may itself free an old error message, which is then leaked.
    if pointer.is_null() || (FREE.0.load(Relaxed).is_null() && LOOKING_UP.swap(true, Relaxed)) {
        return;
    }
    // SAFETY: the block is the caller's to free, or one that an earlier caller freed and that was kept back.
    unsafe {
        block_freed(pointer, "free");
        let slot = released_slot(pointer as usize);
        if slot.load(Relaxed) == pointer as usize {
            slot.store(0, Relaxed);
            let turn = QUARANTINED.fetch_add(1, Relaxed) % QUARANTINE.len();
            pointer =
                QUARANTINE[turn].swap(pointer as usize, std::sync::atomic::Ordering::AcqRel) as *mut c_void;
        }
        FREE.get::<unsafe extern "C" fn(*mut c_void)>()(pointer);
    }
}

/// The old block counts as freed even if it does not move, since that is the allocator's choice.
#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(pointer: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe {
        block_freed(pointer, "realloc");
        REALLOC.get::<unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void>()(pointer, size)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: usize, length: usize) -> c_int {
    if anything_is_watched() {
        freed(start..start.saturating_add(length), "munmap");
    }
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { MUNMAP.get::<unsafe extern "C" fn(usize, usize) -> c_int>()(start, length) }
}

/// Its fifth argument is optional, and like the others travels in a register.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(start: usize, old: usize, new: usize, flags: c_int, target: usize) -> usize {
    if anything_is_watched() {
        let kept = if flags & libc::MREMAP_MAYMOVE == 0 { new.min(old) } else { 0 };
        freed(start.saturating_add(kept)..start.saturating_add(old), "mremap");
        stop_watching(start..start.saturating_add(old));
    }
    type Mremap = unsafe extern "C" fn(usize, usize, usize, c_int, ...) -> usize;
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { MREMAP.get::<Mremap>()(start, old, new, flags, target) }
}

/// Pages that the program protects are its own business from then on.
#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: usize, length: usize, access: c_int) -> c_int {
    stop_watching(start..start.saturating_add(length));
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { MPROTECT.get::<unsafe extern "C" fn(usize, usize, c_int) -> c_int>()(start, length, access) }
}

fn stop_watching(span: Span) {
    if filter::may_hold(&span) {
        stepping::paused(|| check::with(|checker| checker.drop_guards(&span)));
    }
}

/// The real `mprotect`, for pages inside watched memory.
pub fn protect(span: &Span, access: c_int) -> bool {
    // SAFETY: only the program's data is ever protected, and our handler lifts that at the first fault.
    thread::keeping_errno(
        || unsafe { libc::syscall(libc::SYS_mprotect, span.start, span.len(), access) } == 0,
    )
}
