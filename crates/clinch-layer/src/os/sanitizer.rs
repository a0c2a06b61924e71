//! Tells ThreadSanitizer, if the program has it, of the order that the layer gives to the program's threads.
//!
//! It sees the locks of a real driver, but not those of the layer. So it would see a race wherever one thread hands
//! an event or a callback to another through the layer.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

type Annotation = unsafe extern "C" fn(*const c_void);

/// The functions to release and to acquire. The address of this is what they synchronize on.
static ANNOTATIONS: OnceLock<Option<(Annotation, Annotation)>> = OnceLock::new();

/// Looks the functions up, which takes the dynamic linker's lock and so cannot be left for later.
pub fn prepare() {
    let find = |name: &CStr| {
        // SAFETY: the address is null, or that of the sanitizer's function with this signature.
        unsafe { std::mem::transmute::<*mut c_void, Option<Annotation>>(super::linker::global_symbol(name)) }
    };
    ANNOTATIONS.get_or_init(|| find(c"__tsan_release").zip(find(c"__tsan_acquire")));
}

/// All that this thread has done or waited for comes before any later [`acquire`].
pub fn release() {
    if let Some(Some((release, _))) = ANNOTATIONS.get() {
        // SAFETY: the function uses the address only as a name.
        unsafe { release((&raw const ANNOTATIONS).cast()) };
    }
}

pub fn acquire() {
    if let Some(Some((_, acquire))) = ANNOTATIONS.get() {
        // SAFETY: the function uses the address only as a name.
        unsafe { acquire((&raw const ANNOTATIONS).cast()) };
    }
}
