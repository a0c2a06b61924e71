//! A lock under which commands are submitted.
//!
//! Submitting can wake futures, which runs an executor's code. That is put off until the lock is free.

use super::signal::Subscribers;
use crate::sync::{Mutex, MutexGuard, thread_local};
use std::{
    cell::Cell,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
};

/// Without a destructor, a thread can still use its list while it exits. It is `None` by then.
type Postponed = Option<ManuallyDrop<Vec<Subscribers>>>;

thread_local! {
    static POSTPONED: Cell<Postponed> = const { Cell::new(None) };
}

/// Keeps the subscribers for later if this thread holds such a lock, and gives them back otherwise.
pub(super) fn postpone(subscribers: Subscribers) -> Option<Subscribers> {
    let Some(mut list) = POSTPONED.replace(None) else { return Some(subscribers) };
    list.push(subscribers);
    POSTPONED.replace(Some(list));
    None
}

#[derive(Default)]
pub(crate) struct SubmitLock<T>(Mutex<T>);

/// The lock is released before the wake-ups, in the order of the fields.
pub(crate) struct SubmitGuard<'a, T> {
    guard: MutexGuard<'a, T>,
    _wakes: Wakes,
}

/// Holds the list of an outer lock meanwhile.
struct Wakes(Postponed);

impl<T> SubmitLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> SubmitGuard<'_, T> {
        let outer = POSTPONED.replace(Some(ManuallyDrop::default()));
        SubmitGuard { guard: self.0.lock(), _wakes: Wakes(outer) }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

impl Drop for Wakes {
    fn drop(&mut self) {
        let postponed = POSTPONED.replace(self.0.take());
        postponed.into_iter().flat_map(ManuallyDrop::into_inner).for_each(Subscribers::wake);
    }
}

impl<T> Deref for SubmitGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for SubmitGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
