//! The real driver underneath, and the few things that are asked of it again and again.

use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use clinch_sys::*;

pub static NEXT: OnceLock<Table> = OnceLock::new();

/// The driver's own function of that name.
macro_rules! real {
    ($name:ident) => {
        $crate::stress::driver::NEXT.get().and_then(|next| next.$name).expect("every slot is filled")
    };
}
pub(super) use real;

type InfoFunction = unsafe extern "system" fn(*mut c_void, cl_uint, usize, *mut c_void, *mut usize) -> cl_int;

/// Asks a `clGet*Info` function for one integer. Handles are read as `usize`.
///
/// # Safety
/// `handle` is one that the program passed or that is held here.
pub unsafe fn info<T: Copy + Default>(function: InfoFunction, handle: usize, name: cl_uint) -> Option<T> {
    let mut value = T::default();
    // SAFETY: `value` has the size that is stated.
    let status = unsafe { function(handle as _, name, size_of::<T>(), (&raw mut value).cast(), null_mut()) };
    (status == CL_SUCCESS).then_some(value)
}

/// Changes the answer that a successful `clGet*Info` call left at `value`, if it was asked for one.
///
/// # Safety
/// `value` is null or holds a `T`.
pub unsafe fn amend<T>(value: *mut c_void, change: impl FnOnce(T) -> T) {
    if !value.is_null() {
        // SAFETY: the caller's promise.
        unsafe { value.cast::<T>().write_unaligned(change(value.cast::<T>().read_unaligned())) }
    }
}

/// Stores `value` through an optional out-parameter.
///
/// # Safety
/// `out` is null or may be written.
pub unsafe fn give<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: the caller's promise.
        unsafe { out.write(value) }
    }
}

/// An array that the program passed. A null one is empty.
///
/// # Safety
/// `items` is null or points at `count` values that outlive the slice.
pub unsafe fn list<'a, T>(items: *const T, count: cl_uint) -> &'a [T] {
    // SAFETY: the caller's promise.
    if items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(items, count as usize) } }
}

/// The real status of an event, or `None` if the driver does not know it.
///
/// # Safety
/// As for [`info`].
pub unsafe fn status_of(event: usize) -> Option<cl_int> {
    // SAFETY: the caller's promise.
    unsafe { info(real!(clGetEventInfo), event, CL_EVENT_COMMAND_EXECUTION_STATUS) }
}

/// A wait list as a call takes it.
#[derive(Clone, Copy)]
pub struct Waits {
    pub count: cl_uint,
    pub events: *const cl_event,
}

impl Waits {
    pub const NONE: Waits = Waits { count: 0, events: null() };

    pub fn of(events: &[usize]) -> Waits {
        match events {
            [] => Waits::NONE,
            _ => Waits { count: events.len() as cl_uint, events: events.as_ptr().cast() },
        }
    }
}

/// One reference to an event.
pub struct Event(usize);

impl Event {
    /// Takes over a reference.
    ///
    /// # Safety
    /// The caller holds a reference to `event` and gives it up.
    pub unsafe fn adopt(event: cl_event) -> Event {
        Event(event as usize)
    }

    /// Takes a new reference.
    ///
    /// # Safety
    /// `event` is alive.
    pub unsafe fn retain(event: usize) -> Event {
        // SAFETY: the caller's promise.
        unsafe { real!(clRetainEvent)(event as _) };
        Event(event)
    }

    pub fn handle(&self) -> usize {
        self.0
    }

    /// Its real status. One that cannot be had counts as a failure, so that nothing waits for ever.
    pub fn status(&self) -> cl_int {
        // SAFETY: a reference is held.
        unsafe { status_of(self.0) }.unwrap_or(CL_OUT_OF_RESOURCES)
    }

    /// Makes the results of a completed command visible, which asking for its status does not.
    pub fn synchronise(&self) {
        // SAFETY: a reference is held.
        unsafe { real!(clWaitForEvents)(1, &(self.0 as cl_event)) };
    }

    /// Has the driver call `ring` on completion. Some drivers do not when the command fails.
    pub fn on_completion(&self, ring: extern "system" fn(cl_event, cl_int, *mut c_void)) {
        // SAFETY: a reference is held, and `ring` is safe to call with anything.
        unsafe { real!(clSetEventCallback)(self.0 as _, CL_COMPLETE, Some(ring), null_mut()) };
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this gives up the reference that is held.
        unsafe { real!(clReleaseEvent)(self.0 as _) };
    }
}

/// A user event that keeps one command from starting. Dropping it lets the command go.
pub struct Gate(Event);

impl Gate {
    /// # Safety
    /// `context` is alive.
    pub unsafe fn new(context: usize) -> Option<Gate> {
        // SAFETY: the caller's promise.
        let event = unsafe { real!(clCreateUserEvent)(context as _, null_mut()) };
        (!event.is_null()).then(|| Gate(Event(event as usize)))
    }

    pub fn handle(&self) -> usize {
        self.0.handle()
    }

    /// A reference that keeps the event alive after the gate has opened.
    pub fn event(&self) -> Event {
        // SAFETY: the gate holds a reference.
        unsafe { Event::retain(self.handle()) }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // SAFETY: a reference is held, and nothing else sets this event.
        unsafe { real!(clSetUserEventStatus)(self.handle() as _, CL_COMPLETE) };
    }
}
