//! The dynamic linker: the layer's own use of it, and its place in front of `dlsym` and `dlclose`.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr};

use super::{exports, loader};
use crate::os::elf;
use crate::os::interpose::Next;
use crate::{call, stack};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

fn real_dlsym() -> Dlsym {
    static NEXT: Next = Next::new(c"dlsym");
    // SAFETY: this is its type.
    unsafe { NEXT.get() }
}

/// A place to look for symbols.
#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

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

/// `dlsym` answers according to who called it, so the real one has to be reached by a jump.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("endbr64", "push rdi", "push rsi", "push rax", "call {}", "pop rcx", "pop rsi", "pop rdi", "jmp rax",
        sym choose_dlsym);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("hint 34", "stp x0, x1, [sp, -32]!", "str x30, [sp, 16]", "bl {}", "mov x16, x0", "ldr x30, [sp, 16]",
        "ldp x0, x1, [sp], 32", "br x16", sym choose_dlsym);
}

/// This runs for every lookup, also while a sanitizer or an allocator starts up, so it calls nothing of theirs.
unsafe extern "C" fn choose_dlsym(handle: *mut c_void, name: *const u8) -> Dlsym {
    // SAFETY: the name is a C string, and each byte is read only if the one before it is not its end.
    let opencl = !name.is_null()
        && unsafe { *name == b'c' && *name.add(1) == b'l' && (*name.add(2)).is_ascii_uppercase() };
    if opencl && handle != libc::RTLD_NEXT && !call::inside() { look_up_opencl } else { real_dlsym() }
}

unsafe extern "C" fn look_up_opencl(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments are those of a call to `dlsym`.
    let (real, name) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    let Some(door) = exports::find(name.to_bytes()).filter(|_| !real.is_null()) else { return real };
    call::as_layer(|| {
        if !in_layer(real) {
            return if loader::adopt(Library(handle), name) { door } else { real };
        }
        if loader::is_present() {
            return real;
        }
        // A program that probes for OpenCL must not find the layer's exports alone. This fails as it would have.
        // SAFETY: the name is a C string.
        std::hint::black_box(unsafe { real_dlsym()(libc::RTLD_NEXT, name.as_ptr()) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    static NEXT: Next = Next::new(c"dlclose");
    // SAFETY: this is its type, and the handle is the caller's.
    let status = unsafe { NEXT.get::<unsafe extern "C" fn(*mut c_void) -> c_int>()(handle) };
    stack::forget_unloaded();
    status
}
