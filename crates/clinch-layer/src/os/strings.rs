//! The layer's private `memcpy` and its kin, which the compiler calls wherever it likes.
//!
//! A sanitizer replaces the public ones. It would take the layer's copies for races, since it does not see the
//! layer's locks, and it crashes when they are called on a thread that it has not set up yet.

use std::arch::global_asm;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::objects::in_c_library;

// These serve until the program calls OpenCL. Volatile accesses keep the compiler from making calls of the loops.

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    for step in 0..length {
        let index = if to.addr() <= from.addr() { step } else { length - 1 - step };
        // SAFETY: both blocks have this length.
        unsafe { to.add(index).write_volatile(from.add(index).read_volatile()) };
    }
    to
}

unsafe extern "C" fn fill(to: *mut u8, value: c_int, length: usize) -> *mut u8 {
    // SAFETY: the block has this length.
    (0..length).for_each(|index| unsafe { to.add(index).write_volatile(value as u8) });
    to
}

unsafe extern "C" fn compare(left: *const u8, right: *const u8, length: usize) -> c_int {
    // SAFETY: both blocks have this length.
    let byte = |block: *const u8, index| c_int::from(unsafe { block.add(index).read_volatile() });
    (0..length).map(|index| byte(left, index) - byte(right, index)).find(|&order| order != 0).unwrap_or(0)
}

unsafe extern "C" fn length(text: *const u8) -> usize {
    // SAFETY: nothing is read past the string's end.
    (0..).take_while(|&index| unsafe { text.add(index).read_volatile() } != 0).count()
}

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp qword ptr [rip + {0}]"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "adrp x16, {0}\n ldr x16, [x16, :lo12:{0}]\n br x16"
    };
}

macro_rules! private {
    ($($target:ident $symbol:literal $name:literal $first:ident;)*) => {
        $(
            static $target: AtomicPtr<c_void> = AtomicPtr::new($first as *mut c_void);
            global_asm!(
                ".pushsection .text", ".balign 16", concat!(".globl ", $name), concat!(".hidden ", $name),
                concat!($name, ":"), ".cfi_startproc", jump!(), ".cfi_endproc", ".popsection", sym $target
            );
        )*

        /// Changes to the C library's own functions, which are much faster.
        pub fn use_c_library() {
            $(if let Some(function) = in_c_library($symbol) {
                $target.store(function as *mut c_void, Relaxed);
            })*
        }
    };
}

private! {
    MEMCPY c"memcpy" "memcpy" copy;
    MEMMOVE c"memmove" "memmove" copy;
    MEMSET c"memset" "memset" fill;
    MEMCMP c"memcmp" "memcmp" compare;
    BCMP c"memcmp" "bcmp" compare;
    STRLEN c"strlen" "strlen" length;
}
