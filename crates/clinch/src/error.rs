//! Everything that can go wrong, and what to do about it.

use clinch_sys as cl;
use std::{fmt, ops::Range};

/// The result of a clinch call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or a command failed. Each message names the cause and what to do.
///
/// `Debug` shows the same message, so a `main` that returns the error prints something readable.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system has no OpenCL loader.
    #[error(
        "{reason}; install an OpenCL loader and a driver (Debian: ocl-icd-libopencl1 and pocl-opencl-icd)"
    )]
    #[non_exhaustive]
    NoLoader {
        /// What the dynamic linker said.
        reason: String,
    },

    /// No platform has a device with OpenCL 1.2 or later.
    #[error(
        "no device with OpenCL 1.2 or later was found; install your GPU's OpenCL driver, or PoCL to run on \
         the CPU (Debian: pocl-opencl-icd)"
    )]
    NoDevice,

    /// No device has the index or name that was asked for.
    #[error("no OpenCL device matches {wanted:?}; give an index or part of a name: {}", numbered(.available))]
    #[non_exhaustive]
    NoSuchDevice {
        /// The value of `CLINCH_DEVICE`, or the argument of [`Device::find`](crate::Device::find).
        wanted: String,
        /// The devices that there are, by index.
        available: Vec<String>,
    },

    /// A program did not compile or link.
    #[error("the program did not build; correct its source or options. The compiler said:\n{log}")]
    #[non_exhaustive]
    Build {
        /// The compiler's log.
        log: String,
    },

    /// A program has no kernel of that name.
    #[error("the program has no kernel {name:?}; choose one of {available:?}")]
    #[non_exhaustive]
    NoSuchKernel {
        /// The name that was asked for.
        name: String,
        /// The program's kernels.
        available: Vec<String>,
    },

    /// A signature or an argument list does not fit the kernel.
    #[error("kernel `{kernel}`, {argument}: {problem}")]
    #[non_exhaustive]
    Signature {
        /// The kernel's name.
        kernel: String,
        /// The argument's position and name.
        argument: String,
        /// What differs, and what to change.
        problem: String,
    },

    /// An argument is smaller than the launch needs.
    #[error("kernel `{kernel}`, {argument}: {}", shortfall(*.needed, *.len))]
    #[non_exhaustive]
    Extent {
        /// The kernel's name.
        kernel: String,
        /// The argument's position and name.
        argument: String,
        /// The elements needed; `usize::MAX` if their number overflows, or a rule gave `None`.
        needed: usize,
        /// The elements passed.
        len: usize,
    },

    /// A range does not lie inside its buffer, image or host memory.
    #[error("the range {range:?} is outside 0..{len}; keep it within the length")]
    #[non_exhaustive]
    OutOfBounds {
        /// The range, in elements.
        range: Range<usize>,
        /// The number of elements that there are.
        len: usize,
    },

    /// The two sides of a transfer or copy differ in length.
    #[error("the source has {from} elements and the destination {to}; slice the longer one")]
    #[non_exhaustive]
    LengthMismatch {
        /// The source's length.
        from: usize,
        /// The destination's length.
        to: usize,
    },

    /// A part of a buffer that is split off or lent starts where the device cannot address it as a buffer.
    #[error(
        "a part that is split off or lent starts at byte {offset}; start it at a multiple of {alignment} bytes on this \
         device, or take a range with `slice`, which kernels accept from any element"
    )]
    #[non_exhaustive]
    Misaligned {
        /// Where the part starts in its buffer, in bytes.
        offset: usize,
        /// The device's alignment, in bytes.
        alignment: usize,
    },

    /// A grid, a shape or another value makes no sense.
    #[error("{problem}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong, and what to change.
        problem: String,
    },

    /// An object was used with a context that did not make it.
    #[error("{what} belongs to another context; make it in this one, or move data with `Context::import`")]
    #[non_exhaustive]
    WrongContext {
        /// The object.
        what: String,
    },

    /// The device has no room for an allocation.
    #[error(
        "the device is full: {detail}; drop buffers that are no longer needed, or work in smaller pieces"
    )]
    #[non_exhaustive]
    DeviceFull {
        /// What did not fit.
        detail: String,
    },

    /// The device or its driver lacks a feature.
    #[error("this device does not support {feature}; choose another with CLINCH_DEVICE, or do without")]
    #[non_exhaustive]
    Unsupported {
        /// The feature.
        feature: String,
    },

    /// A map guard was forgotten, so the buffer may still be in the host's hands.
    #[error("the buffer is still mapped because a guard was forgotten; drop guards, or make a new buffer")]
    StillMapped,

    /// The call would have to wait for work that itself waits for a closed [`Gate`](crate::Gate).
    #[error("this call would wait for work behind a closed gate; open the gate first, or raise the limits")]
    WouldDeadlock,

    /// A command failed on the device. OpenCL promises nothing after that, so the whole context is lost.
    #[error(
        "{command} failed on the device with {}; the context is lost, so make a new one \
         (CLINCH_CHECKED=1 names the very command)", status(*.code)
    )]
    #[non_exhaustive]
    CommandFailed {
        /// The command at which the failure was seen.
        command: String,
        /// Its OpenCL status.
        code: i32,
    },

    /// A host step panicked or gave an error, a gate was never opened, or a thread could not be started.
    #[error("{problem}")]
    #[non_exhaustive]
    Host {
        /// What happened.
        problem: String,
    },

    /// An earlier command failed, and this one needs its result or its context.
    #[error("an earlier command failed: {cause}")]
    #[non_exhaustive]
    DependencyFailed {
        /// The first failure of the chain.
        cause: Box<Error>,
    },

    /// The driver refused a call.
    #[error("{call} gave {}; {}", status(*.code), advice(*.code))]
    #[non_exhaustive]
    Driver {
        /// The OpenCL function.
        call: &'static str,
        /// Its status code.
        code: i32,
    },

    /// The process is the child of a `fork` that came after OpenCL was first used. Drivers do not survive that.
    #[error(
        "OpenCL cannot be used in a process that was forked after its first use; fork before that, or start a \
         new program"
    )]
    Forked,

    /// In [checked mode](crate::ContextBuilder::checked), a kernel did what its declaration says that it does not. The
    /// context is not lost, and what the launch was to write counts as failed.
    #[error("kernel `{kernel}`, {argument}: element {element} {problem}")]
    #[non_exhaustive]
    Breach {
        /// The kernel's name.
        kernel: String,
        /// The argument's position and name.
        argument: String,
        /// The index of the first element that shows it, which is negative before the argument's start.
        element: isize,
        /// What happened to it, and what to change.
        problem: String,
    },
}

/// The error of [`upload_or_give_back`](crate::Context::upload_or_give_back), with the host memory that it took.
// There must be no `From` for `Error`: with a second source, `?` could no longer infer the error type of a closure.
#[derive(thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Refused<H> {
    /// Why the call was refused.
    pub error: Error,
    /// The memory, as it was.
    pub data: H,
}

impl<H> Refused<H> {
    pub(crate) fn new(error: Error, data: H) -> Self {
        Self { error, data }
    }

    /// Drops the memory.
    pub(crate) fn into_error(self) -> Error {
        self.error
    }
}

impl<H> fmt::Debug for Refused<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// The failure that started it all: the cause of a [`DependencyFailed`](Self::DependencyFailed), else `self`.
    pub fn first_cause(&self) -> &Error {
        match self {
            Self::DependencyFailed { cause } => cause.first_cause(),
            _ => self,
        }
    }

    pub(crate) fn unless_equal(from: usize, to: usize) -> Result<()> {
        if from == to { Ok(()) } else { Err(Self::LengthMismatch { from, to }) }
    }

    pub(crate) fn invalid(problem: impl Into<String>) -> Self {
        Self::Invalid { problem: problem.into() }
    }

    pub(crate) fn unsupported(feature: impl Into<String>) -> Self {
        Self::Unsupported { feature: feature.into() }
    }

    pub(crate) fn host(problem: impl Into<String>) -> Self {
        Self::Host { problem: problem.into() }
    }

    /// Only the message is kept, so that no destructor of the program's runs wherever an error is dropped.
    pub(crate) fn of_step(error: Box<dyn std::error::Error>) -> Self {
        error.downcast().map(|ours| *ours).unwrap_or_else(|other| {
            let chain = std::iter::successors(Some(&*other), |error| error.source());
            Self::host(chain.fold("a host step failed".to_owned(), |text, error| format!("{text}: {error}")))
        })
    }

    #[cold]
    pub(crate) fn from_status(call: &'static str, code: i32) -> Self {
        match code {
            cl::CL_MEM_OBJECT_ALLOCATION_FAILURE => {
                Self::DeviceFull { detail: format!("{call} found no memory") }
            }
            _ => Self::Driver { call, code },
        }
    }
}

pub(crate) fn status(code: i32) -> String {
    format!("{} ({code})", cl::status_name(code).unwrap_or("a vendor's own status"))
}

fn shortfall(needed: usize, len: usize) -> String {
    match needed {
        usize::MAX => {
            "this launch gives it no extent, because its rule gave `None` or the number overflows; check the \
                       grid, and the scalars that the rule uses"
                .into()
        }
        _ => format!(
            "the launch needs {needed} elements but it has {len}; pass a larger one, launch fewer work items, or declare \
             the argument's true extent"
        ),
    }
}

fn advice(code: i32) -> &'static str {
    match code {
        cl::CL_OUT_OF_HOST_MEMORY => "free host memory and try again",
        cl::CL_OUT_OF_RESOURCES => {
            "try less memory or a smaller local size, and check that kernels stay in bounds"
        }
        cl::CL_INVALID_WORK_GROUP_SIZE | cl::CL_INVALID_WORK_ITEM_SIZE => "choose another local size",
        cl::CL_INVALID_BINARY => "build the program from source for this device",
        _ => "run the program under `clinch check` to find the cause",
    }
}

fn numbered(names: &[String]) -> String {
    let entries: Vec<_> = names.iter().enumerate().map(|(index, name)| format!("{index} = {name}")).collect();
    entries.join(", ")
}
