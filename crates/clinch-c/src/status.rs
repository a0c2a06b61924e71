//! Errors as codes and messages, and the one way in from C.

use crate::foreign;
use clinch::Error;
use std::{
    cell::RefCell,
    ffi::{CString, c_char},
    panic::{self, AssertUnwindSafe},
};

/// `CLINCH_OK`, or one of the `CLINCH_ERROR_` codes. Later versions may add codes.
pub type clinch_status = i32;

/// The call succeeded.
pub const CLINCH_OK: clinch_status = 0;
/// A handle is null, released, or of another kind.
pub const CLINCH_ERROR_HANDLE: clinch_status = 1;
/// A pointer is null, or a value makes no sense.
pub const CLINCH_ERROR_INVALID: clinch_status = 2;
/// The memory is held by an open guard, or the call came from a function that may not use memory.
pub const CLINCH_ERROR_BUSY: clinch_status = 3;
/// There is no OpenCL loader, or no such device.
pub const CLINCH_ERROR_NO_DEVICE: clinch_status = 4;
/// A program did not compile. The message has the compiler's log.
pub const CLINCH_ERROR_BUILD: clinch_status = 5;
/// There is no such kernel, or its parameters are not those that were declared or passed.
pub const CLINCH_ERROR_SIGNATURE: clinch_status = 6;
/// A range is outside its memory, two sizes differ, or an argument is smaller than its extent.
pub const CLINCH_ERROR_SIZE: clinch_status = 7;
/// An object belongs to another context.
pub const CLINCH_ERROR_WRONG_CONTEXT: clinch_status = 8;
/// The device or the host has no room.
pub const CLINCH_ERROR_FULL: clinch_status = 9;
/// The device lacks a feature.
pub const CLINCH_ERROR_UNSUPPORTED: clinch_status = 10;
/// The call would wait for work behind a closed gate.
pub const CLINCH_ERROR_WOULD_DEADLOCK: clinch_status = 11;
/// A command failed on the device, and the context is lost.
pub const CLINCH_ERROR_DEVICE_LOST: clinch_status = 12;
/// Work on the host failed: a gate was never opened, or a function of the program's reported a problem.
pub const CLINCH_ERROR_HOST: clinch_status = 13;
/// An earlier command failed, and this one needs its result.
pub const CLINCH_ERROR_DEPENDENCY: clinch_status = 14;
/// The driver refused a call, or the process was forked after it had used OpenCL.
pub const CLINCH_ERROR_DRIVER: clinch_status = 15;
/// In checked mode, a kernel broke its declaration.
pub const CLINCH_ERROR_BREACH: clinch_status = 16;
/// A fault in clinch itself.
pub const CLINCH_ERROR_INTERNAL: clinch_status = 17;

pub(crate) struct Failure {
    status: clinch_status,
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    #[cold]
    pub(crate) fn new(status: clinch_status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(CLINCH_ERROR_INVALID, message)
    }

    /// For a number that should have been one of the constants that start with `prefix`.
    pub(crate) fn unknown(prefix: &str, value: u32) -> Self {
        Self::invalid(format!("{value} is none of the {prefix} constants of this version; pass one of them"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NoLoader { .. } | Error::NoDevice | Error::NoSuchDevice { .. } => CLINCH_ERROR_NO_DEVICE,
            Error::Build { .. } => CLINCH_ERROR_BUILD,
            Error::NoSuchKernel { .. } | Error::Signature { .. } => CLINCH_ERROR_SIGNATURE,
            Error::Extent { .. } | Error::OutOfBounds { .. } | Error::LengthMismatch { .. } => {
                CLINCH_ERROR_SIZE
            }
            Error::Misaligned { .. } | Error::Invalid { .. } => CLINCH_ERROR_INVALID,
            Error::WrongContext { .. } => CLINCH_ERROR_WRONG_CONTEXT,
            Error::DeviceFull { .. } => CLINCH_ERROR_FULL,
            Error::Unsupported { .. } => CLINCH_ERROR_UNSUPPORTED,
            Error::StillMapped => CLINCH_ERROR_BUSY,
            Error::WouldDeadlock => CLINCH_ERROR_WOULD_DEADLOCK,
            Error::CommandFailed { .. } => CLINCH_ERROR_DEVICE_LOST,
            Error::Host { .. } => CLINCH_ERROR_HOST,
            Error::DependencyFailed { .. } => CLINCH_ERROR_DEPENDENCY,
            Error::Driver { .. } | Error::Forked => CLINCH_ERROR_DRIVER,
            Error::Breach { .. } => CLINCH_ERROR_BREACH,
            _ => CLINCH_ERROR_INTERNAL,
        };
        Self::new(status, error.to_string())
    }
}

thread_local! {
    static MESSAGE: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of an exported function. No panic gets past it.
#[inline]
pub(crate) fn call(body: impl FnOnce() -> Result<()>) -> clinch_status {
    match foreign::postponing_frees(|| panic::catch_unwind(AssertUnwindSafe(body))) {
        Ok(Ok(())) => CLINCH_OK,
        Ok(Err(failure)) => report(failure),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            let message = format!("clinch has a fault ({}); please report it", text.unwrap_or("no message"));
            report(Failure::new(CLINCH_ERROR_INTERNAL, message))
        }
    }
}

#[cold]
fn report(failure: Failure) -> clinch_status {
    // This fails only on a thread that is ending.
    let _ = MESSAGE.try_with(|message| message.replace(Some(foreign::c_string(&failure.message))));
    failure.status
}

/// The cause of this thread's latest error, and what to do about it. The text is valid until the thread's next error.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_error_message() -> *const c_char {
    let latest = MESSAGE.try_with(|message| message.borrow().as_ref().map(|text| text.as_ptr()));
    latest.ok().flatten().unwrap_or(c"".as_ptr())
}
