//! Hands out the layer's functions to a program that looks up OpenCL's by name.

use std::ffi::{CStr, c_char, c_void};

use super::{exports, loader};
use crate::call;
use crate::os::linker::{Dlsym, Library, in_layer, real_dlsym};
use crate::os::machine::jump_to_chosen;

/// `dlsym` answers according to who called it, so the real one has to be reached by a jump.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    jump_to_chosen!(choose_dlsym);
}

/// This runs for every lookup, also while a sanitizer or an allocator starts up, so it calls nothing of theirs.
unsafe extern "C" fn choose_dlsym(handle: *mut c_void, name: *const u8) -> Dlsym {
    // SAFETY: the name is a C string, and each byte is read only if the one before it is not its end.
    let opencl = !name.is_null()
        && unsafe { *name == b'c' && *name.add(1) == b'l' && (*name.add(2)).is_ascii_uppercase() };
    if opencl && handle != Library::AFTER_LAYER.0 && !call::inside() { look_up_opencl } else { real_dlsym() }
}

unsafe extern "C" fn look_up_opencl(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments are those of a call to `dlsym`.
    let (real, name) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    let Some(export) = exports::find(name.to_bytes()).filter(|_| !real.is_null()) else { return real };
    call::as_layer(|| {
        if !in_layer(real) {
            return if loader::adopt(Library(handle), name) { export } else { real };
        }
        if loader::is_present() {
            return real;
        }
        // A program that probes for OpenCL must not find the layer's exports alone. This fails as it would have.
        // SAFETY: the name is a C string.
        std::hint::black_box(unsafe { real_dlsym()(Library::AFTER_LAYER.0, name.as_ptr()) })
    })
}
