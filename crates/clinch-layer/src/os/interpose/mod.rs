//! Functions of the C library that the preloaded layer stands in front of.
//!
//! They run in every process and mode, often before anything is set up. Each only passes the call on, unless the
//! program has called OpenCL and a mode has shown interest in its arguments.

mod io;
pub mod memory;
pub(super) mod signals;
mod threads;

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::elf;

/// The function behind one of ours. Looking it up calls nothing, so that is safe wherever its first use falls.
pub struct Next(AtomicUsize, &'static CStr);

impl Next {
    pub const fn new(name: &'static CStr) -> Next {
        Next(AtomicUsize::new(0), name)
    }

    #[cold]
    fn look_up(&self) {
        self.0.store(elf::next_definition(self.1).map_or(0, |(_, address)| address), Relaxed);
    }

    /// # Safety
    /// `F` is the type of a pointer to this function, which the C library has.
    #[inline]
    pub unsafe fn get<F: Copy>(&self) -> F {
        if self.0.load(Relaxed) == 0 {
            self.look_up();
        }
        // SAFETY: the caller vouches for the function and its type.
        unsafe { std::mem::transmute_copy(&self.0.load(Relaxed)) }
    }
}
