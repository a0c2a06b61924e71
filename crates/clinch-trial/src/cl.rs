//! The calls to OpenCL, and the objects that they make.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::OnceLock;

use clinch_sys::*;

/// The error completes "the kernel was not tried, because ...".
pub type Result<T> = std::result::Result<T, String>;

static TABLE: OnceLock<Table> = OnceLock::new();

/// Opens the loader in this file.
pub fn load(loader: &OsStr) -> Result<()> {
    let failure = || format!("{} could not be loaded", loader.display());
    let path = CString::new(loader.as_bytes()).map_err(|_| failure())?;
    // SAFETY: the program has loaded this file too. It is never closed, and exports each function under its name.
    unsafe {
        let library = Some(libc::dlopen(path.as_ptr(), libc::RTLD_NOW))
            .filter(|it| !it.is_null())
            .ok_or_else(failure)?;
        TABLE.get_or_init(|| Table::resolve(|name| libc::dlsym(library, name.as_ptr())));
    }
    Ok(())
}

pub fn table() -> &'static Table {
    TABLE.get().expect("the loader is opened first")
}

/// The function of this name.
macro_rules! function {
    ($name:ident) => {
        $crate::cl::table().$name.ok_or(concat!("the loader lacks `", stringify!($name), "`"))?
    };
}

/// Calls a function that returns its status.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        $crate::cl::succeeded(stringify!($name), $crate::cl::function!($name)($($argument),*))
    };
}

/// Calls a function that makes an object, which `$release` releases. The status is left out of the arguments.
macro_rules! create {
    ($name:ident($($argument:expr),*), $release:ident) => {{
        let (release, mut status) = ($crate::cl::function!($release), CL_SUCCESS);
        let handle = $crate::cl::function!($name)($($argument,)* &mut status);
        $crate::cl::succeeded(stringify!($name), status).map(|()| $crate::cl::Object::new(handle, release))
    }};
}

pub(crate) use {call, create, function};

pub fn succeeded(name: &str, status: cl_int) -> Result<()> {
    match status {
        CL_SUCCESS => Ok(()),
        _ => Err(format!(
            "`{name}` gave `{}` for the copy",
            status_name(status).map_or(status.to_string(), String::from)
        )),
    }
}

/// One reference to an object.
pub struct Object {
    handle: *mut c_void,
    release: signature::clReleaseMemObject,
}

impl Object {
    /// # Safety
    /// `release` is the function that gives up this reference.
    pub unsafe fn new(handle: *mut c_void, release: signature::clReleaseMemObject) -> Object {
        Object { handle, release }
    }

    pub fn handle(&self) -> *mut c_void {
        self.handle
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's own.
        unsafe { (self.release)(self.handle) };
    }
}

/// Handles, by OpenCL's way of asking first for their number. A failure gives none.
pub fn list(get: impl Fn(cl_uint, *mut *mut c_void, *mut cl_uint) -> cl_int) -> Vec<*mut c_void> {
    let mut count = 0;
    get(0, null_mut(), &mut count);
    let mut handles = vec![null_mut(); count as usize];
    if count == 0 || get(count, handles.as_mut_ptr(), null_mut()) != CL_SUCCESS {
        handles.clear();
    }
    handles
}

/// A property that is a plain value, or its default if the object has no such property.
///
/// # Safety
/// `handle` is a live object of the kind that `get` asks about, and any bytes are a valid `T`.
pub unsafe fn value<T: Default>(get: signature::clGetDeviceInfo, handle: *mut c_void, name: cl_uint) -> T {
    let mut value = T::default();
    // SAFETY: the object is alive, and there is room for the size that is passed.
    unsafe { get(handle, name, size_of::<T>(), (&raw mut value).cast(), null_mut()) };
    value
}

/// A property that is a name.
///
/// # Safety
/// `handle` is a live object of the kind that `get` asks about.
pub unsafe fn name(get: signature::clGetDeviceInfo, handle: *mut c_void, property: cl_uint) -> String {
    let mut bytes = [0u8; 1024];
    // SAFETY: the object is alive, and there is room for the size that is passed.
    unsafe { get(handle, property, bytes.len(), bytes.as_mut_ptr().cast(), null_mut()) };
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
}
