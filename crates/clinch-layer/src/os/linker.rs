//! The layer's own use of the dynamic linker.

use std::ffi::{CStr, c_char, c_void};
use std::{mem, ptr};

use super::elf::{self, Next};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The C library's `dlsym`, which the layer stands in front of.
pub fn real_dlsym() -> Dlsym {
    static NEXT: Next = Next::new(c"dlsym");
    // SAFETY: this is its type.
    unsafe { NEXT.get() }
}

/// A place to look for symbols.
#[derive(Clone, Copy)]
pub struct Library(pub *mut c_void);

impl Library {
    /// The global libraries that come after the layer.
    pub const AFTER_LAYER: Library = Library(libc::RTLD_NEXT);

    /// Runs `work` on a library that is already loaded.
    pub fn with_loaded<T>(name: &CStr, work: impl FnOnce(Library) -> Option<T>) -> Option<T> {
        // SAFETY: nothing new is loaded, so no code runs.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        let result = work(Library(ptr::NonNull::new(handle)?.as_ptr()));
        // SAFETY: this gives back the reference taken above.
        unsafe { libc::dlclose(handle) };
        result
    }

    /// The address of a symbol, or null.
    pub fn symbol(self, name: &CStr) -> *mut c_void {
        // SAFETY: the handle is open. The second call keeps a failure out of the program's next `dlerror`.
        unsafe {
            let address = real_dlsym()(self.0, name.as_ptr());
            if address.is_null() {
                libc::dlerror();
            }
            address
        }
    }
}

fn owner(address: *const c_void) -> libc::Dl_info {
    // SAFETY: the result is plain data, which stays zero for an address outside any library.
    unsafe {
        let mut info = mem::zeroed();
        libc::dladdr(address, &mut info);
        info
    }
}

/// Whether this address is the layer's own.
pub fn in_layer(address: *const c_void) -> bool {
    owner(address).dli_fbase == owner(real_dlsym as *const c_void).dli_fbase
}

/// Keeps the library that holds `address` loaded for good.
pub fn pin(address: *const c_void) {
    // SAFETY: the name is that of a loaded library, or null for the executable, so no code runs.
    unsafe {
        libc::dlopen(owner(address).dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
    };
}

/// Whether the layer's interposers are in force. If not, it got in only through `OPENCL_LAYERS`.
pub fn preloaded() -> bool {
    elf::first_files().any(elf::Tables::is_layer)
}

/// What the program itself would find under this name, or null.
pub fn global_symbol(name: &CStr) -> *mut c_void {
    // The executable's handle searches the global libraries, and unlike `RTLD_DEFAULT` not the caller's own.
    Library::with_loaded(c"", |global| Some(global.symbol(name))).unwrap_or(ptr::null_mut())
}
