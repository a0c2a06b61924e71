//! Waking futures and blocked threads.

use crate::sync::{Condvar, Instant, Mutex, thread};
use std::{
    pin::pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

/// Beside a longer wait, the time that it takes to wake a thread does not matter.
const LONGEST_SPIN: Duration = Duration::from_micros(500);

type Slot = Mutex<Option<Waker>>;

/// A future's side of a wake-up. Dropping it withdraws it from every source.
#[derive(Default)]
pub(crate) struct Listener(Option<Arc<Slot>>);

impl Listener {
    /// Call this first, then subscribe, then look at the state again: no wake-up is lost that way.
    pub(crate) fn arm(&mut self, waker: &Waker) -> Subscription {
        let (slot, waker) = (self.0.get_or_insert_default(), waker.clone());
        let _dropped_after_the_lock = slot.lock().replace(waker);
        Subscription(Arc::downgrade(slot))
    }
}

#[derive(Clone)]
pub(crate) struct Subscription(Weak<Slot>);

/// A source's side of a wake-up.
#[derive(Default)]
pub(crate) struct Subscribers(Vec<Subscription>);

impl Subscribers {
    pub(crate) fn add(&mut self, new: &Subscription) {
        self.0.retain(|old| old.0.strong_count() > 0 && !old.0.ptr_eq(&new.0));
        self.0.push(new.clone());
    }

    /// Runs the executors' code, so call it with no lock held but a `SubmitLock`.
    pub(crate) fn wake(self) {
        let Some(due) = super::submit_lock::postpone(self) else { return };
        for slot in due.0.iter().filter_map(|subscription| subscription.0.upgrade()) {
            let waker = slot.lock().take();
            let _ = super::catch(|| waker.map(Waker::wake));
        }
    }
}

/// Has a flag of its own, because `thread::park` would use up a wake-up that is meant for the caller's executor.
#[derive(Default)]
struct Sleeper {
    woken: Mutex<bool>,
    changed: Condvar,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        *self.woken.lock() = true;
        self.changed.notify_one();
    }
}

/// Polls `future` on this thread until it is ready, or gives `None` at the deadline.
pub(crate) fn block_until<F: Future>(future: F, deadline: Option<Instant>) -> Option<F::Output> {
    let sleeper = Arc::new(Sleeper::default());
    let waker = Waker::from(sleeper.clone());
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        let mut woken = sleeper.woken.lock();
        while !std::mem::take(&mut *woken) {
            woken = match deadline {
                Some(deadline) => {
                    sleeper.changed.wait_for(woken, deadline.checked_duration_since(Instant::now())?)
                }
                None => sleeper.changed.wait(woken),
            };
        }
    }
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    block_until(future, None).expect("there is no deadline to miss")
}

/// Looks for a short while whether `is_done`, which spares the thread a sleep. It lets other threads run meanwhile.
pub(crate) fn spin_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < LONGEST_SPIN {
        thread::yield_now();
    }
}
