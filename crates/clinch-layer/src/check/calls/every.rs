//! What the checker does around every call: handles must be live, failures are judged, and stepping pauses.

use std::sync::OnceLock;

use clinch_model::handles::Kind;
use clinch_sys::*;

use super::objects;
use crate::call;
use crate::check::watch::stepping;
use crate::check::{Window, thread, watchdog, with};

static INNER: OnceLock<Table> = OnceLock::new();

pub type Handle = Option<(Kind, usize)>;

/// What a function returns.
pub trait Outcome: Copy {
    /// The status, if that is what it is.
    fn code(self) -> cl_int {
        CL_SUCCESS
    }

    /// The handle or pointer, if that is what it is.
    fn address(self) -> usize {
        0
    }
}

impl Outcome for () {}

impl Outcome for cl_int {
    fn code(self) -> cl_int {
        self
    }
}

impl Outcome for *mut c_void {
    fn address(self) -> usize {
        self as usize
    }
}

/// A parameter called `event` is a handle, or a place for a new one.
trait EventParameter {
    fn handle(self) -> Handle;
}

impl EventParameter for cl_event {
    fn handle(self) -> Handle {
        Some((Kind::Event, self as usize))
    }
}

impl EventParameter for *mut cl_event {
    fn handle(self) -> Handle {
        None
    }
}

/// Runs `work`, which gives a result and a status, as the function `name` with these handles for arguments.
#[inline(always)]
pub fn checked<T>(name: &'static str, handles: &[Handle], work: impl FnOnce() -> (T, cl_int)) -> T {
    stepping::stop();
    if !thread::has_called() {
        thread::enlist();
    }
    let run = || {
        // The commonest calls do this under a lock that they take anyway.
        if !(name.starts_with("clRelease") || matches!(name, "clSetKernelArg" | "clEnqueueNDRangeKernel")) {
            before(handles);
        }
        let (result, code) = work();
        if code != CL_SUCCESS {
            with(|checker| checker.failed(code));
        }
        result
    };
    let result = watchdog::counting_call(|| thread::in_call(name, run));
    if Window::may_be_due() {
        step_on();
    }
    result
}

#[inline(never)]
fn before(handles: &[Handle]) {
    with(|checker| checker.entered(handles.iter().flatten().copied()));
}

#[inline(never)]
fn step_on() {
    if let Some(window) = with(|checker| checker.window(call::stack())).flatten() {
        stepping::start(*window);
    }
}

/// The handle in a parameter, which its name tells.
#[rustfmt::skip]
macro_rules! handle {
    (event $value:ident) => { $value.handle() };
    (context $value:ident) => { Some((Kind::Context, $value as usize)) };
    (queue $value:ident) => { Some((Kind::Queue, $value as usize)) };
    (sampler $value:ident) => { Some((Kind::Sampler, $value as usize)) };
    (program $value:ident) => { Some((Kind::Program, $value as usize)) };
    (kernel $value:ident) => { Some((Kind::Kernel, $value as usize)) };
    (source_kernel $value:ident) => { handle!(kernel $value) };
    (device $value:ident) => { Some((Kind::Device, $value as usize)) };
    (in_device $value:ident) => { handle!(device $value) };
    (memobj $value:ident) => { Some((Kind::Memory, $value as usize)) };
    (buffer $value:ident) => { handle!(memobj $value) };
    (src_buffer $value:ident) => { handle!(memobj $value) };
    (dst_buffer $value:ident) => { handle!(memobj $value) };
    (image $value:ident) => { handle!(memobj $value) };
    (src_image $value:ident) => { handle!(memobj $value) };
    (dst_image $value:ident) => { handle!(memobj $value) };
    (pipe $value:ident) => { handle!(memobj $value) };
    ($other:ident $value:ident) => { None };
}

/// Gives the call a place for its status if the program gave none, and makes `$seen` point to that place.
macro_rules! keep_status {
    (status $value:ident $seen:ident) => {
        $seen = if $value.is_null() { $seen } else { $value };
        let $value = $seen;
    };
    ($other:ident $value:ident $seen:ident) => {};
}

macro_rules! every {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// `inner`, with each function wrapped.
        pub fn around(inner: Table) -> Table {
            $(
                #[allow(unused_mut, reason = "only some functions have a status parameter")]
                unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                    let mut own_status = CL_SUCCESS;
                    let mut status = &raw mut own_status;
                    $(keep_status!($parameter $parameter status);)*
                    let inner = INNER.get().and_then(|table| table.$name).expect("the table below is complete");
                    // SAFETY: the arguments are the program's, and the result is the driver's.
                    checked(stringify!($name), &[$(handle!($parameter $parameter)),*], || unsafe {
                        let result = inner($($parameter),*);
                        objects::returned(stringify!($name), result.address());
                        (result, result.code().min(*status))
                    })
                }
            )*
            INNER.get_or_init(|| inner);
            Table { $($name: Some($name),)* ..inner }
        }
    };
}
for_each_function!(every);
