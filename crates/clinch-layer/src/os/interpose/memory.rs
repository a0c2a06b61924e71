//! The ways in which memory goes away, and the calls that would fail on a protected page without touching it.

use std::ffi::{c_int, c_void};

use crate::os::elf::Next;
use crate::os::observers::{freed, is_observed_from, remapped};
use crate::os::{frees, maps, modules, quarantine};

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    static NEXT: Next = Next::new(c"free");
    // SAFETY: the block is the caller's to free, or one that an earlier caller freed and that was kept back.
    unsafe {
        frees::block_is_freed(block, "free");
        NEXT.get::<unsafe extern "C" fn(*mut c_void)>()(quarantine::exchange(block));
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

/// This fails on a protected page, though it touches no byte.
#[unsafe(no_mangle)]
unsafe extern "C" fn mlock(start: usize, length: usize) -> c_int {
    static NEXT: Next = Next::new(c"mlock");
    remapped(start, length);
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { NEXT.get::<unsafe extern "C" fn(usize, usize) -> c_int>()(start, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlock2(start: usize, length: usize, flags: c_int) -> c_int {
    static NEXT: Next = Next::new(c"mlock2");
    remapped(start, length);
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { NEXT.get::<unsafe extern "C" fn(usize, usize, c_int) -> c_int>()(start, length, flags) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(start: usize, length: usize, advice: c_int) -> c_int {
    static NEXT: Next = Next::new(c"madvise");
    if matches!(advice, libc::MADV_POPULATE_READ | libc::MADV_POPULATE_WRITE) {
        remapped(start, length);
    }
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { NEXT.get::<unsafe extern "C" fn(usize, usize, c_int) -> c_int>()(start, length, advice) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmdt(start: usize) -> c_int {
    static NEXT: Next = Next::new(c"shmdt");
    if is_observed_from(start) {
        maps::shared_segment(start).into_iter().for_each(|segment| freed(segment, "shmdt"));
    }
    // SAFETY: the argument is the caller's, for this very function.
    unsafe { NEXT.get::<unsafe extern "C" fn(usize) -> c_int>()(start) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    static NEXT: Next = Next::new(c"dlclose");
    // SAFETY: this is its type, and the handle is the caller's.
    let status = unsafe { NEXT.get::<unsafe extern "C" fn(*mut c_void) -> c_int>()(handle) };
    modules::forget_unloaded();
    status
}
