//! Rust's rule for references, checked at run time: any number of readers, or one writer.
//!
//! A call holds its borrow only until it returns, so a conflicting call waits for its turn. A guard holds one for as
//! long as the program likes, so a conflicting call gets an error.

use crate::{
    registry::lock,
    status::{CLINCH_ERROR_BUSY, Failure, Result},
};
use std::{
    cell::{Cell, UnsafeCell},
    ops::Deref,
    sync::{Arc, Condvar, Mutex, PoisonError},
};

pub(crate) struct Turns<T> {
    value: UnsafeCell<T>,
    state: Mutex<State>,
    changed: Condvar,
}

// SAFETY: the value is reached only through a `Borrow`, of which there are readers or one writer, as with `RwLock`.
unsafe impl<T: Send + Sync> Sync for Turns<T> {}

#[derive(Clone, Copy)]
pub(crate) enum Holder {
    Call,
    Guard,
}

#[derive(Default)]
struct State {
    /// By `Holder`.
    readers: [usize; 2],
    writers: [usize; 2],
    /// Spares the system call that wakes threads while none waits.
    waiting: usize,
}

impl State {
    fn conflicts(&self, holder: Holder, writes: bool) -> bool {
        self.writers[holder as usize] > 0 || writes && self.readers[holder as usize] > 0
    }

    fn count(&mut self, holder: Holder, writes: bool) -> &mut usize {
        if writes { &mut self.writers[holder as usize] } else { &mut self.readers[holder as usize] }
    }
}

thread_local! {
    static IS_CALLING_BACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs a function of the program's while this thread has turns. It gets no more, since it could wait for itself.
pub(crate) fn calling_back<R>(function: impl FnOnce() -> R) -> R {
    let before = IS_CALLING_BACK.replace(true);
    let result = function();
    IS_CALLING_BACK.set(before);
    result
}

impl<T> Turns<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: UnsafeCell::new(value), state: Mutex::default(), changed: Condvar::new() }
    }

    /// A call that needs several must borrow them in the order of their handles.
    #[inline]
    pub(crate) fn borrow(self: Arc<Self>, holder: Holder, writes: bool) -> Result<Borrow<T>> {
        if IS_CALLING_BACK.get() {
            let problem =
                "a kernel's rule or a borrower cannot use clinch's memory; do that before or after the call";
            return Err(Failure::new(CLINCH_ERROR_BUSY, problem));
        }
        let mut state = lock(&self.state);
        while state.conflicts(Holder::Call, writes) {
            state.waiting += 1;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
        if state.conflicts(Holder::Guard, writes) {
            return Err(Failure::new(
                CLINCH_ERROR_BUSY,
                "a guard on this memory is open; release the guard first",
            ));
        }
        *state.count(holder, writes) += 1;
        drop(state);
        Ok(Borrow { turns: self, holder, writes })
    }
}

pub(crate) struct Borrow<T> {
    turns: Arc<Turns<T>>,
    holder: Holder,
    writes: bool,
}

impl<T> Deref for Borrow<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: while this borrow is counted, no other one writes.
        unsafe { &*self.turns.value.get() }
    }
}

impl<T> Borrow<T> {
    pub(crate) fn get_mut(&mut self) -> &mut T {
        assert!(self.writes, "the memory was borrowed for reading");
        // SAFETY: while a borrow for writing is counted, there is no other.
        unsafe { &mut *self.turns.value.get() }
    }
}

impl<T> Drop for Borrow<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.turns.state);
        *state.count(self.holder, self.writes) -= 1;
        if state.waiting > 0 {
            self.turns.changed.notify_all();
        }
    }
}
