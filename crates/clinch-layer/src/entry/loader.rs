//! Finds the program's own OpenCL loader, and settles where the exports send their calls.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::OnceLock;

use clinch_sys::*;

use super::{entries, old_extensions};
use crate::os::linker::{self, Library};
use crate::os::objects::{self, Object};
use crate::{call, channel};

struct Loader {
    /// The address of its `clGetPlatformIDs`, which tells it from other loaders.
    identity: usize,
    functions: Table,
}

// Both are worked out first and set afterwards. Waiting here could deadlock with the dynamic linker's lock.
static LOADER: OnceLock<Loader> = OnceLock::new();
static ROUTE: OnceLock<Table> = OnceLock::new();

thread_local! {
    static LAYER_WAS_STARTED: Cell<bool> = const { Cell::new(false) };
}

/// Notes that the loader which this thread is calling supports layers.
pub fn saw_layer_support() {
    LAYER_WAS_STARTED.set(true);
}

/// Where the exports send their calls.
#[inline]
pub fn route() -> &'static Table {
    ROUTE.get().unwrap_or_else(connect)
}

#[cold]
fn connect() -> &'static Table {
    let Some(loader) = call::as_layer(find) else { return no_loader() };
    if call::inside() {
        return &loader.functions;
    }
    // Said now, because loading the drivers can take long, or crash.
    call::as_layer(super::wake);
    if let Some(list_platforms) = loader.functions.clGetPlatformIDs {
        // A loader starts its layers in its first call, and from then on sends every call to them.
        LAYER_WAS_STARTED.set(false);
        // SAFETY: this asks only for a count.
        call::as_layer(|| unsafe { list_platforms(0, ptr::null_mut(), &mut 0) });
    }
    let route = if LAYER_WAS_STARTED.get() {
        loader.functions
    } else if entries::start(&loader.functions) {
        entries::table()
    } else {
        Table { clGetPlatformIDs: loader.functions.clGetPlatformIDs, ..entries::table() }
    };
    ROUTE.get_or_init(|| route)
}

/// For a program that got to the exports, by weak symbols perhaps, with no loader behind them.
fn no_loader() -> &'static Table {
    static REFUSALS: OnceLock<Table> = OnceLock::new();
    REFUSALS.get_or_init(|| entries::completed(&Table::default()))
}

/// The address that tells one loader from another, if this library is a loader or depends on one.
fn identity(library: Library) -> Option<*mut c_void> {
    Some(library.symbol(c"clGetPlatformIDs"))
        .filter(|&address| !address.is_null() && !linker::in_layer(address))
}

fn remember(library: Library) -> Option<&'static Loader> {
    let identity = identity(library)?;
    linker::pin(identity);
    let own = |address: *mut c_void| if linker::in_layer(address) { ptr::null_mut() } else { address };
    // SAFETY: a loader exports each function under its own name.
    let functions = unsafe {
        old_extensions::resolve(Table::resolve(|name| own(library.symbol(name))), |name| {
            own(library.symbol(name))
        })
    };
    Some(LOADER.get_or_init(|| Loader { identity: identity as usize, functions }))
}

fn find_global() -> Option<&'static Loader> {
    LOADER.get().or_else(|| remember(Library::AFTER_LAYER))
}

/// Also looks among private libraries, where a Python extension keeps its loader under any name.
fn find() -> Option<&'static Loader> {
    find_global().or_else(|| {
        let mut names = Vec::<CString>::new();
        objects::for_each(|object| names.push(object.name().into()));
        names.iter().find_map(|name| Library::with_loaded(name, remember))
    })
}

/// Whether the exports lead anywhere.
pub fn is_present() -> bool {
    find().is_some()
}

/// Whether an export may stand in for the function `name` that the program found in `library`.
pub fn adopt(library: Library, name: &CStr) -> bool {
    // These two are what a loader looks up in a driver, and a driver may export all of OpenCL as well.
    let asked_of_drivers = [c"clGetExtensionFunctionAddress", c"clGetPlatformInfo"].contains(&name);
    if asked_of_drivers && !library.symbol(c"clIcdGetPlatformIDsKHR").is_null() {
        return false;
    }
    let Some(identity) = identity(library) else { return false };
    let Some(first) = find_global().or_else(|| remember(library)) else { return false };
    first.identity == identity as usize || serves_for(first, identity, name)
}

/// Whether the first loader can make a call that the program meant for the second one at `identity`.
///
/// A handle carries its driver's table of functions, so any loader can pass on a call that begins with one. The
/// second loader would show the layer nothing before it has listed its platforms, even if it supports layers.
fn serves_for(first: &Loader, identity: *mut c_void, name: &CStr) -> bool {
    /// These may be given a null platform, or one that only the second loader has listed.
    const ABOUT_PLATFORMS: [&CStr; 8] = [
        c"clGetPlatformIDs",
        c"clGetPlatformInfo",
        c"clGetDeviceIDs",
        c"clCreateContext",
        c"clCreateContextFromType",
        c"clGetExtensionFunctionAddress",
        c"clGetGLContextInfoKHR",
        c"clUnloadCompiler",
    ];
    // A driver that is used with no loader may have handles without such a table.
    let is_loader =
        |object: &Object| object.is_named("libOpenCL") && !object.defines(c"clIcdGetPlatformIDsKHR");
    if [first.identity, identity as usize]
        .into_iter()
        .any(|address| objects::at(address, is_loader) != Some(true))
    {
        channel::unchecked(
            "the program opened a second OpenCL library, whose calls are seen only if it is a loader with layers",
        );
        return false;
    }
    !ABOUT_PLATFORMS.contains(&name) && objects::at(first.identity, |first| first.defines(name)) == Some(true)
}
