//! The C library reads past the ends of strings on purpose, so not every read that it makes is the program's.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use crate::ways::next_symbol;

unsafe extern "C" {
    fn _Unwind_FindEnclosingFunction(pc: *const c_void) -> *const c_void;
}

struct Known {
    /// Where the C library and the dynamic linker are loaded.
    bases: [usize; 2],
    /// Functions that read exactly what they are asked to.
    exact: [usize; 2],
}

fn base_of(pc: usize) -> usize {
    // SAFETY: the result is plain data, which stays zero for an address outside any library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(pc as *const c_void, &mut info);
        info.dli_fbase as usize
    }
}

fn function_of(pc: usize) -> usize {
    // SAFETY: it only searches the unwind tables. It expects a return address, hence the 1.
    unsafe { _Unwind_FindEnclosingFunction((pc + 1) as *const c_void) as usize }
}

static KNOWN: OnceLock<Known> = OnceLock::new();

/// Does now what could not be done in a signal handler.
pub fn prepare() {
    let address = |name: &CStr| next_symbol(name) as usize;
    KNOWN.get_or_init(|| Known {
        bases: [c"gnu_get_libc_version", c"_r_debug"].map(|name| base_of(address(name))),
        exact: [c"memcpy", c"memmove"].map(|name| function_of(address(name))),
    });
}

/// Whether a wide read by the instruction at `pc` may take in bytes that the program never asked for.
pub fn may_overread(pc: usize) -> bool {
    KNOWN
        .get()
        .is_none_or(|known| known.bases.contains(&base_of(pc)) && !known.exact.contains(&function_of(pc)))
}
