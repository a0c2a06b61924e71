//! All that depends on Linux or on the processor: the process's memory, files, libraries, threads and signals.
//!
//! The layer is a guest in programs with any allocator, runtime or sanitizer. So it has its own allocator, and makes
//! system calls directly where the C library's function may be one that a sanitizer intercepts. Until [`wake`] is
//! called, each function in `interpose` only passes its call on.
//!
//! Nothing here knows of OpenCL or of the modes. They hear of events through [`Hooks`] and the `Observer` traits.

pub mod activity;
mod allocator;
pub mod elf;
pub mod files;
pub mod frees;
pub mod heaps;
mod interpose;
pub mod linker;
pub mod machine;
pub mod maps;
pub mod memory;
pub mod modules;
pub mod objects;
pub mod observers;
pub mod process;
pub mod quarantine;
pub mod reachability;
pub mod registers;
pub mod sanitizer;
pub mod signal_stack;
pub mod signals;
pub mod socket;
mod strings;
pub mod threads;
pub mod unwind;
pub mod watch;

use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;

/// What this module needs from the rest of the layer.
pub struct Hooks {
    /// Whether what this thread does now is the program's doing, and not the driver's or the layer's.
    pub by_program: fn() -> bool,
    /// How many OpenCL calls the process has made.
    pub calls: fn() -> u64,
    /// This thread has crashed.
    pub crashed: fn(&signals::Fault),
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

/// The program has begun to use OpenCL.
pub fn wake(hooks: Hooks) {
    if HOOKS.set(hooks).is_ok() {
        strings::use_c_library();
        threads::note_existing();
        if linker::preloaded() {
            signals::start();
        }
    }
}

#[inline]
fn is_awake() -> bool {
    HOOKS.get().is_some()
}

/// Whether the layer is awake, and this thread is running code of the program.
#[inline]
fn by_program() -> bool {
    HOOKS.get().is_some_and(|hooks| (hooks.by_program)())
}

/// Runs `work`, and gives `None` if it panicked, since no panic may unwind into C. The panic hook has reported it.
#[inline]
pub fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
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
