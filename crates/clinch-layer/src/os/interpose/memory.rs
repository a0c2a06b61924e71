//! The ways in which memory goes away, and who hears of them.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel, Ordering::Relaxed};

use clinch_model::region::Span;

use super::Next;
use crate::os::frees;

/// What a mode wants to hear of host memory. Each method runs in the middle of a call to the C library.
pub trait Observer: Sync {
    /// Whether memory at or above this address may be of interest. It is asked at every `free`.
    fn is_interested_from(&self, start: usize) -> bool;
    /// `call` is about to give this memory back.
    fn freed(&self, span: Span, call: &'static str);
    /// The program is about to move these pages, or change their protection.
    fn remapped(&self, _span: Span) {}
    /// `call` is about to have the kernel read this memory, or write it.
    fn transferred(&self, _span: Span, _writes: bool, _call: &'static str) {}
}

static OBSERVERS: [OnceLock<&'static dyn Observer>; 2] = [const { OnceLock::new() }; 2];

/// Handles that the program has released, by a hash of their address.
static RELEASED: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];
/// The blocks behind the latest of them. While they wait here no new object gets their address, so a stale handle
/// is known for what it is.
static QUARANTINE: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
static QUARANTINED: AtomicUsize = AtomicUsize::new(0);
/// A larger block is freed at once, so that the program needs little more memory than without clinch.
const LARGEST_QUARANTINED: usize = 256 << 10;

pub fn observe(observer: &'static dyn Observer) {
    frees::start();
    OBSERVERS.iter().any(|slot| slot.set(observer).is_ok());
}

#[inline]
pub(super) fn observers_from(start: usize) -> impl Iterator<Item = &'static dyn Observer> {
    OBSERVERS
        .iter()
        .map_while(OnceLock::get)
        .copied()
        .filter(move |observer| observer.is_interested_from(start))
}

#[inline]
pub(in crate::os) fn is_observed_from(start: usize) -> bool {
    observers_from(start).next().is_some()
}

/// Every way of freeing memory ends here.
#[inline]
pub(in crate::os) fn freed(span: Span, call: &'static str) {
    observers_from(span.start).for_each(|observer| observer.freed(span.clone(), call));
}

fn remapped(start: usize, length: usize) {
    observers_from(start).for_each(|observer| observer.remapped(start..start.saturating_add(length)));
}

fn released_slot(address: usize) -> &'static AtomicUsize {
    &RELEASED[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56]
}

/// Asks that the block at this address be kept from reuse for a while, once the driver frees it.
pub fn quarantine(handle: usize) {
    released_slot(handle).store(handle, Relaxed);
}

/// Whether the block at this address was freed, and cannot have been allocated again.
pub fn is_quarantined(address: usize) -> bool {
    QUARANTINE.iter().any(|slot| slot.load(Relaxed) == address)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(mut block: *mut c_void) {
    static NEXT: Next = Next::new(c"free");
    // SAFETY: the block is the caller's to free, or one that an earlier caller freed and that was kept back.
    unsafe {
        frees::block_is_freed(block, "free");
        let slot = released_slot(block as usize);
        if slot.load(Relaxed) == block as usize && !block.is_null() {
            slot.store(0, Relaxed);
            if frees::extent(block).is_some_and(|extent| extent.len() <= LARGEST_QUARANTINED) {
                let turn = QUARANTINED.fetch_add(1, Relaxed) % QUARANTINE.len();
                block = QUARANTINE[turn].swap(block as usize, AcqRel) as *mut c_void;
            }
        }
        NEXT.get::<unsafe extern "C" fn(*mut c_void)>()(block);
    }
}

/// The old block counts as freed even if it does not move, since that is the allocator's choice.
#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    static NEXT: Next = Next::new(c"realloc");
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe {
        frees::block_is_freed(block, "realloc");
        NEXT.get::<unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void>()(block, size)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: usize, length: usize) -> c_int {
    static NEXT: Next = Next::new(c"munmap");
    freed(start..start.saturating_add(length), "munmap");
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { NEXT.get::<unsafe extern "C" fn(usize, usize) -> c_int>()(start, length) }
}

/// Its fifth argument is optional, and like the others travels in a register.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(start: usize, old: usize, new: usize, flags: c_int, target: usize) -> usize {
    static NEXT: Next = Next::new(c"mremap");
    let kept = if flags & libc::MREMAP_MAYMOVE == 0 { new.min(old) } else { 0 };
    freed(start.saturating_add(kept)..start.saturating_add(old), "mremap");
    remapped(start, old);
    type Mremap = unsafe extern "C" fn(usize, usize, usize, c_int, ...) -> usize;
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { NEXT.get::<Mremap>()(start, old, new, flags, target) }
}

/// Pages that the program protects are its own business from then on.
#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: usize, length: usize, access: c_int) -> c_int {
    static NEXT: Next = Next::new(c"mprotect");
    remapped(start, length);
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { NEXT.get::<unsafe extern "C" fn(usize, usize, c_int) -> c_int>()(start, length, access) }
}
