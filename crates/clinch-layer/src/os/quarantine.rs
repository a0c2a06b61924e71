//! Keeps the addresses of released OpenCL objects from being reused at once, so that a stale handle is known as one.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel, Ordering::Relaxed};

use super::frees;

/// Handles that the program has released, by a hash of their address.
static RELEASED: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

/// The blocks behind the latest of them.
static QUARANTINE: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

static QUARANTINED: AtomicUsize = AtomicUsize::new(0);

/// A larger block is freed at once, so that the program needs little more memory than without clinch.
const LARGEST_QUARANTINED: usize = 256 << 10;

fn released_slot(address: usize) -> &'static AtomicUsize {
    &RELEASED[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56]
}

/// Asks that the block at this address be kept from reuse for a while, once the driver frees it.
pub fn request(handle: usize) {
    released_slot(handle).store(handle, Relaxed);
}

/// Whether the block at this address was freed, and cannot have been allocated again.
pub fn holds(address: usize) -> bool {
    QUARANTINE.iter().any(|slot| slot.load(Relaxed) == address)
}

/// Gives the block that is to be freed in place of `block`: itself, one that was kept back, or null.
///
/// # Safety
/// `block` is null, or a live block that its owner is freeing.
#[inline]
pub(super) unsafe fn exchange(block: *mut c_void) -> *mut c_void {
    let slot = released_slot(block as usize);
    if slot.load(Relaxed) == block as usize && !block.is_null() {
        slot.store(0, Relaxed);
        // SAFETY: the block is still live.
        if unsafe { frees::extent(block) }.is_some_and(|extent| extent.len() <= LARGEST_QUARANTINED) {
            let turn = QUARANTINED.fetch_add(1, Relaxed) % QUARANTINE.len();
            return QUARANTINE[turn].swap(block as usize, AcqRel) as *mut c_void;
        }
    }
    block
}
