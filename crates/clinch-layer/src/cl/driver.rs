//! Calls to the functions below a mode, and the `clGet*Info` queries.

use std::ptr::null_mut;
use std::sync::OnceLock;

use clinch_sys::*;

/// The driver's own functions.
pub static DRIVER: Functions = Functions::new();

/// A function table with no gaps, which is set before the first call. Each method calls the function of its name.
pub struct Functions(OnceLock<Table>);

impl Functions {
    pub const fn new() -> Functions {
        Functions(OnceLock::new())
    }

    pub fn set(&self, table: Table) {
        self.0.get_or_init(|| table);
    }

    #[inline]
    pub fn table(&self) -> &Table {
        self.0.get().expect("the table is set before the first call")
    }
}

macro_rules! methods {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(dead_code, clippy::too_many_arguments, reason = "there is one for each function of OpenCL")]
        impl Functions {$(
            #[inline]
            pub unsafe fn $name(&self, $($parameter: $type),*) -> $result {
                // SAFETY: this method has the contract of the function that it calls.
                unsafe { self.table().$name.expect("the table has no gaps")($($parameter),*) }
            }
        )*}
    };
}
for_each_function!(methods);

/// The driver's answer to a `clGet*Info` function for a name, as an `Option` of the integer type that is asked for.
/// Handles are asked for as `usize`. The objects that are asked about must be alive.
macro_rules! query {
    ($function:ident($($subject:expr),+), $name:expr) => {
        $crate::cl::driver::value(|size, value| {
            $crate::cl::driver::DRIVER.$function($($subject as _,)+ $name, size, value, std::ptr::null_mut())
        })
    };
}

/// The same for an answer of any length, as bytes. Empty if the query fails.
macro_rules! query_bytes {
    ($function:ident($($subject:expr),+), $name:expr) => {
        $crate::cl::driver::bytes(|size, value, needed| {
            $crate::cl::driver::DRIVER.$function($($subject as _,)+ $name, size, value, needed)
        })
    };
}

/// The same for a string.
macro_rules! query_text {
    ($($query:tt)*) => {
        String::from_utf8_lossy(&$crate::cl::driver::query_bytes!($($query)*)).trim_end_matches('\0').to_owned()
    };
}

pub(crate) use {query, query_bytes, query_text};

pub fn value<T: Default>(ask: impl FnOnce(usize, *mut c_void) -> cl_int) -> Option<T> {
    let mut value = T::default();
    (ask(size_of::<T>(), (&raw mut value).cast()) == CL_SUCCESS).then_some(value)
}

pub fn bytes(ask: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Vec<u8> {
    let mut size = 0;
    let mut bytes =
        if ask(0, null_mut(), &mut size) == CL_SUCCESS { vec![0; size] } else { return Vec::new() };
    if ask(size, bytes.as_mut_ptr().cast(), &mut size) == CL_SUCCESS { bytes } else { Vec::new() }
}

/// The status of an event, or `None` if the driver does not know it.
///
/// # Safety
/// The layer holds a reference to `event`, or the program passed it as an event.
pub unsafe fn status_of(event: usize) -> Option<cl_int> {
    // SAFETY: by the contract, the driver may be asked about the event.
    unsafe { query!(clGetEventInfo(event), CL_EVENT_COMMAND_EXECUTION_STATUS) }
}

/// What the driver says about a queue.
pub struct QueueFacts {
    pub context: usize,
    pub device: usize,
    pub properties: cl_command_queue_properties,
}

impl QueueFacts {
    /// `None` if the driver does not know the queue.
    ///
    /// # Safety
    /// `queue` is alive, or the program passed it as a queue.
    pub unsafe fn of(queue: usize) -> Option<QueueFacts> {
        // SAFETY: by the contract, the driver may be asked about the queue.
        unsafe {
            Some(QueueFacts {
                properties: query!(clGetCommandQueueInfo(queue), CL_QUEUE_PROPERTIES)?,
                context: query!(clGetCommandQueueInfo(queue), CL_QUEUE_CONTEXT)?,
                device: query!(clGetCommandQueueInfo(queue), CL_QUEUE_DEVICE)?,
            })
        }
    }

    pub fn is_out_of_order(&self) -> bool {
        self.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0
    }
}

/// # Safety
/// `device` is alive.
pub unsafe fn is_cpu(device: usize) -> bool {
    // SAFETY: the device is alive.
    let kind: Option<cl_device_type> = unsafe { query!(clGetDeviceInfo(device), CL_DEVICE_TYPE) };
    kind.is_some_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0)
}

/// # Safety
/// The program passed `context` as a context.
pub unsafe fn is_one_cpu(context: usize) -> bool {
    // SAFETY: a context keeps its devices alive. The query fails if there are several.
    unsafe { query!(clGetContextInfo(context), CL_CONTEXT_DEVICES).is_some_and(|device| is_cpu(device)) }
}

/// Stores `value` through an optional out-parameter.
///
/// # Safety
/// `out` is null or may be written.
pub unsafe fn give<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: it is not null, and so may be written.
        unsafe { out.write_unaligned(value) }
    }
}

/// Changes the answer that a successful `clGet*Info` call left at `value`, if it was asked for one.
///
/// # Safety
/// `value` is null or holds a `T`.
pub unsafe fn amend<T>(value: *mut c_void, change: impl FnOnce(T) -> T) {
    if !value.is_null() {
        // SAFETY: it is not null, and so holds a `T`.
        unsafe { give(value.cast(), change(value.cast::<T>().read_unaligned())) }
    }
}

/// Answers a `clGet*Info` call in the driver's place.
///
/// # Safety
/// `value` is null or has room for `size` bytes, and `used` is null or may be written.
pub unsafe fn answer<T>(answer: &[T], size: usize, value: *mut c_void, used: *mut usize) -> cl_int {
    let length = size_of_val(answer);
    if !value.is_null() && size < length {
        return CL_INVALID_VALUE;
    }
    // SAFETY: there is room, as was checked above.
    unsafe {
        if !value.is_null() {
            value.cast::<u8>().copy_from(answer.as_ptr().cast(), length);
        }
        give(used, length);
    }
    CL_SUCCESS
}

/// # Safety
/// The program passed `program` as a program.
pub unsafe fn devices_of(program: usize) -> Vec<usize> {
    // SAFETY: by the contract, the driver may be asked about it.
    let bytes = unsafe { query_bytes!(clGetProgramInfo(program), CL_PROGRAM_DEVICES) };
    bytes.as_chunks().0.iter().copied().map(usize::from_ne_bytes).collect()
}
