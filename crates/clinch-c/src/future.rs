//! Waiting for commands, calling the program when they are done, and gates.

use crate::{
    foreign::{Owned, array, null, optional_result, result},
    handles::{clinch_context, clinch_future, clinch_gate, clinch_host},
    host::{Elements, Host},
    registry::{self, Kind, lock},
    status::{Failure, Result, call, clinch_status},
};
use clinch::{Element, Gate, Pending};
use std::{
    ffi::{CStr, c_char, c_void},
    mem::MaybeUninit,
    sync::{Arc, Mutex},
    time::Duration,
};

/// Is told how a command has ended. It gives NULL, or the text of a problem of its own, which is copied at once.
pub type clinch_callback =
    Option<unsafe extern "C" fn(data: *mut c_void, status: clinch_status) -> *const c_char>;

type Taker = Box<dyn FnOnce() -> clinch::Result<Host> + Send>;

pub(crate) struct Future {
    pub(crate) done: Pending<()>,
    /// Gives the host memory of a transfer.
    memory: Mutex<Option<Taker>>,
}

impl Future {
    pub(crate) fn of(done: Pending<()>) -> Self {
        Self { done, memory: Mutex::new(None) }
    }

    pub(crate) fn returning<T: Element>(transfer: Pending<Elements<T>>) -> Self {
        let done = transfer.completion();
        Self { done, memory: Mutex::new(Some(Box::new(|| transfer.wait().map(|elements| elements.host)))) }
    }

    /// Makes a handle, if the program wants one.
    #[inline]
    pub(crate) fn hand_out(self, place: Option<&mut clinch_future>) {
        if let Some(future) = place {
            future.id = registry::add(Kind::Future, self);
        }
    }
}

impl clinch_future {
    pub(crate) fn get(self) -> Result<Arc<Future>> {
        registry::get(self.id, &[Kind::Future])
    }
}

/// Blocks until the command is done, and gives its error if it has failed.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_future_wait(future: clinch_future) -> clinch_status {
    call(|| Ok(future.get()?.done.completion().wait()?))
}

/// Blocks until the command is done or the time is up, and says which. The command's error, if any, is left for
/// `clinch_future_wait`, which returns at once if it is done.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_future_wait_for(
    future: clinch_future,
    nanoseconds: u64,
    done: Option<&mut MaybeUninit<bool>>,
) -> clinch_status {
    call(|| {
        let done = result("done", done)?;
        *done = future.get()?.done.wait_timeout(Duration::from_nanos(nanoseconds));
        Ok(())
    })
}

/// Like `clinch_future_wait_for`, without blocking. Unlike the status of an OpenCL event, this is safe to act on.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_future_poll(
    future: clinch_future,
    done: Option<&mut MaybeUninit<bool>>,
) -> clinch_status {
    call(|| {
        let done = result("done", done)?;
        *done = future.get()?.done.is_done();
        Ok(())
    })
}

/// Blocks until one of `count` commands is done, and gives its index. They may be of different contexts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_future_first(
    futures: *const clinch_future,
    count: usize,
    index: Option<&mut MaybeUninit<usize>>,
) -> clinch_status {
    call(|| {
        // SAFETY: `futures` is null, or has that many handles.
        let (index, handles) = (result("index", index)?, unsafe { array("futures", futures, count) }?);
        let futures = handles.iter().map(|future| future.get()).collect::<Result<Vec<_>>>()?;
        let first = clinch::first_done(futures.iter().map(|future| &future.done)).wait();
        *index =
            first.ok_or_else(|| Failure::invalid("there is no future to wait for; pass at least one"))?;
        Ok(())
    })
}

/// Waits for an upload or a download, and gives a new handle for its host memory. The future must still be released.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_future_take(
    future: clinch_future,
    host: Option<&mut MaybeUninit<clinch_host>>,
) -> clinch_status {
    call(|| {
        let (host, future) = (result("host", host)?, future.get()?);
        let take = lock(&future.memory).take();
        let empty =
            || Failure::invalid("this future has no host memory; take it once, from an upload or a download");
        *host = take.ok_or_else(empty)?()?.register();
        Ok(())
    })
}

/// Has a thread of clinch's call `callback(data, status)` once the command is done, also if it has failed. The function
/// may block and call clinch. It is called exactly once, unless this call fails. `after` ends when the function has
/// returned, and fails if the command has, or if the function gave a problem.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_future_then(
    future: clinch_future,
    callback: clinch_callback,
    data: *mut c_void,
    after: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        let (after, done) = (optional_result(after), &future.get()?.done);
        let callback = callback.ok_or_else(|| null("callback"))?;
        // SAFETY: there is no function to free it.
        let data = unsafe { Owned::new(data, None) };
        let called = done.finally(move |outcome| {
            let status = call(|| Ok(outcome?));
            // SAFETY: the program gave the function for one call with this data, on any thread.
            let problem = unsafe { callback(data.data(), status) };
            if problem.is_null() {
                return Ok(());
            }
            // SAFETY: what the function gives is a text, unless it is null.
            Err(unsafe { CStr::from_ptr(problem) }.to_string_lossy().into_owned())
        })?;
        Future::of(called).hand_out(after);
        Ok(())
    })
}

/// A closed gate, and the future that ends when it is opened, for `clinch_hold_until`.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_gate_create(
    context: clinch_context,
    gate: Option<&mut MaybeUninit<clinch_gate>>,
    opened: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        let (handle, opened) = (result("gate", gate)?, result("opened", opened)?);
        let (gate, future) = context.get()?.gate();
        handle.id = registry::add(Kind::Gate, Mutex::new(Some(gate)));
        Future::of(future).hand_out(Some(opened));
        Ok(())
    })
}

/// Lets the commands behind a gate go. Opening it again does nothing, and the handle must still be released.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_gate_open(gate: clinch_gate) -> clinch_status {
    call(|| {
        let closed = lock(&*registry::get::<Mutex<Option<Gate>>>(gate.id, &[Kind::Gate])?).take();
        closed.into_iter().for_each(Gate::open);
        Ok(())
    })
}
