//! The process around the layer: its memory, files, libraries, threads and signals.
//!
//! The layer is a guest in programs with any allocator, runtime or sanitizer. So it has its own [`allocator`], and
//! makes system calls directly where the C library's function may be one that a sanitizer intercepts. Until
//! [`wake`] is called, each function in [`interpose`] only passes its call on.

mod allocator;
pub mod crash;
pub mod elf;
pub mod files;
pub mod frees;
mod heaps;
pub mod interpose;
pub mod machine;
pub mod maps;
pub mod objects;
pub mod reachability;
pub mod signal_stack;
pub mod signals;
mod strings;
pub mod threads;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static AWAKE: AtomicBool = AtomicBool::new(false);

/// The program has begun to use OpenCL.
pub fn wake() {
    if !AWAKE.swap(true, Relaxed) {
        strings::use_c_library();
        threads::note_existing();
        if crate::ways::preloaded() {
            signals::start();
        }
    }
}

#[inline]
fn is_awake() -> bool {
    AWAKE.load(Relaxed)
}

/// Runs `work` without changing the `errno` that the program may be about to read.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the C library gives each thread its own `errno`.
    unsafe {
        let before = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = before;
        result
    }
}

/// The size of a page of memory.
pub fn page_size() -> usize {
    // SAFETY: this only reads a constant of the system.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}
