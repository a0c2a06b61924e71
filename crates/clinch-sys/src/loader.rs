//! Finding the system's OpenCL loader.

use crate::{Table, c_void};
use libloading::Library;
use std::{error::Error, fmt, mem::ManuallyDrop, ptr, sync::OnceLock};

const LOADER: &str = if cfg!(windows) {
    "OpenCL.dll"
} else if cfg!(target_vendor = "apple") {
    "/System/Library/Frameworks/OpenCL.framework/OpenCL"
} else if cfg!(target_os = "android") {
    "libOpenCL.so"
} else {
    "libOpenCL.so.1"
};

/// The system has no OpenCL loader that works.
#[derive(Clone, Debug)]
pub struct LoadError(String);

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{LOADER} could not be loaded: {}", self.0)
    }
}

impl Error for LoadError {}

/// The functions of the system's OpenCL loader. It is opened once and stays loaded.
pub fn load() -> Result<&'static Table, LoadError> {
    static LOADED: OnceLock<Result<Table, LoadError>> = OnceLock::new();
    LOADED.get_or_init(open).as_ref().map_err(Clone::clone)
}

fn open() -> Result<Table, LoadError> {
    // SAFETY: the loader's initializers ask nothing of the program.
    let library = unsafe { Library::new(LOADER) }
        .map_err(|error| LoadError(error.source().unwrap_or(&error).to_string()))?;
    // Drivers start threads that outlive every handle, so their code is never unloaded.
    let library = ManuallyDrop::new(library);
    // SAFETY: the loader exports each function under its own name, and only addresses are read.
    let table = unsafe {
        Table::resolve(|name| library.get::<*mut c_void>(name).map_or(ptr::null_mut(), |symbol| *symbol))
    };
    match table.clGetPlatformIDs {
        Some(_) => Ok(table),
        None => Err(LoadError("it has no clGetPlatformIDs".into())),
    }
}
