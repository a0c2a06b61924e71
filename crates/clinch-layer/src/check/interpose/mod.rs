//! Functions of the C library that the preloaded layer stands in front of.
//!
//! They run in every process and mode, often before anything is set up. Each only passes the call on, unless the
//! checker has shown interest in its arguments.

mod io;
pub mod memory;
pub mod signals;
pub mod threads;

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The function behind one of ours, looked up at its first use.
struct Next(AtomicPtr<c_void>, &'static CStr);

impl Next {
    const fn new(name: &'static CStr) -> Next {
        Next(AtomicPtr::new(std::ptr::null_mut()), name)
    }

    #[inline]
    fn address(&self) -> *mut c_void {
        if self.0.load(Relaxed).is_null() {
            self.0.store(crate::ways::next_symbol(self.1), Relaxed);
        }
        self.0.load(Relaxed)
    }

    /// # Safety
    /// `F` is the type of a pointer to this function.
    #[inline]
    unsafe fn get<F: Copy>(&self) -> F {
        // SAFETY: the caller vouches for the type, and the C library has each function that we stand in for.
        unsafe { std::mem::transmute_copy(&self.address()) }
    }
}

/// Looks up now what a signal handler may call later, when it could not.
pub fn prepare() {
    io::prepare();
    memory::prepare();
}
