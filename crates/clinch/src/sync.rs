//! Threads, locks and the clock. Scheduling takes them from here, so that `clinch-interleavings` can put its own in.
//!
//! The locks ignore poisoning: no user code runs under them, so a panic never leaves their data half changed.

#![allow(clippy::disallowed_types, reason = "this is the one module that may use the standard locks")]

use std::{sync::PoisonError, time::Duration};
pub(crate) use std::{
    sync::{MutexGuard, OnceLock, atomic},
    thread, thread_local,
    time::Instant,
};

#[derive(Default)]
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Condvar(std::sync::Condvar);

impl Condvar {
    pub(crate) const fn new() -> Self {
        Self(std::sync::Condvar::new())
    }

    pub(crate) fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.0.wait(guard).unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn wait_for<'a, T>(&self, guard: MutexGuard<'a, T>, limit: Duration) -> MutexGuard<'a, T> {
        self.0.wait_timeout(guard, limit).unwrap_or_else(PoisonError::into_inner).0
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }
}

/// A lock in a `static`, which outlives every context. It is never held while waiting for anything.
pub(crate) type ProcessMutex<T> = Mutex<T>;
