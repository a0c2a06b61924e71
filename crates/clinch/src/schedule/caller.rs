//! What the current thread is doing, which decides what it may wait for.

use super::{Admission, admitting};
use crate::{Error, Result, sync::thread_local};
use std::{
    any::Any,
    cell::Cell,
    mem,
    panic::{self, AssertUnwindSafe},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// One of the program's own threads, which no command waits for.
    Program,
    /// A host step. It must not wait for a command that may be waiting for it.
    Step {
        number: u64,
        /// How many steps, each started by the one before, led to this one.
        depth: usize,
    },
    /// The library is completing commands, or waking their futures. It must not wait for any command.
    Library,
}

thread_local! {
    static CALLER: Cell<Caller> = const { Cell::new(Caller::Program) };
}

impl Caller {
    pub(crate) fn current() -> Self {
        CALLER.get()
    }

    /// Runs `work` as this kind of caller.
    pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Caller);
        impl Drop for Restore {
            fn drop(&mut self) {
                CALLER.set(self.0);
            }
        }
        let _restore = Restore(CALLER.replace(self));
        admitting(if self == Self::Library { Admission::Overdraw } else { Admission::Wait }, work)
    }
}

/// Turns a panic into an error. It never unwinds itself.
pub(crate) fn catch<R>(work: impl FnOnce() -> R) -> Result<R> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let error = Error::host(format!(
            "a host step panicked ({}); correct its closure",
            text.unwrap_or("no message")
        ));
        dispose(panic);
        error
    })
}

/// A panic can carry any value, also one that panics when it is dropped. The value of that second panic is leaked.
fn dispose(panic: Box<dyn Any + Send>) {
    if let Err(second) = panic::catch_unwind(AssertUnwindSafe(|| drop(panic))) {
        mem::forget(second);
    }
}
