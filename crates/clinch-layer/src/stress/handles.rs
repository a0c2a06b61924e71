//! The events that this mode holds references to.

use std::ptr::null_mut;

use clinch_sys::*;

use crate::cl::driver::{DRIVER, status_of};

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
        // SAFETY: the event is alive.
        unsafe { DRIVER.clRetainEvent(event as _) };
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
        unsafe { DRIVER.clWaitForEvents(1, &(self.0 as cl_event)) };
    }

    /// Has the driver call `notify` on completion. Some drivers do not when the command fails.
    pub fn on_completion(&self, notify: extern "system" fn(cl_event, cl_int, *mut c_void)) {
        // SAFETY: a reference is held, and `notify` is safe to call with anything.
        unsafe { DRIVER.clSetEventCallback(self.0 as _, CL_COMPLETE, Some(notify), null_mut()) };
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this gives up the reference that is held.
        unsafe { DRIVER.clReleaseEvent(self.0 as _) };
    }
}

/// A user event that keeps one command from starting. Dropping it lets the command go.
pub struct Gate(Event);

impl Gate {
    /// # Safety
    /// `context` is alive.
    pub unsafe fn new(context: usize) -> Option<Gate> {
        // SAFETY: the context is alive.
        let event = unsafe { DRIVER.clCreateUserEvent(context as _, null_mut()) };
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
        unsafe { DRIVER.clSetUserEventStatus(self.handle() as _, CL_COMPLETE) };
    }
}
