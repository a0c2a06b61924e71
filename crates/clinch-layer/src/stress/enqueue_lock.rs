//! Lets one thread enqueue at a time, so that the driver and the engine see one order of commands. It is no plain
//! mutex, because another thread must be able to end the turn of one that is blocked in the driver.
#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::lock;
use crate::os::activity::Thread;

struct Turn {
    holder: Option<Thread>,
    waiters: usize,
}

static TURN: Mutex<Turn> = Mutex::new(Turn { holder: None, waiters: 0 });
static ENDED: Condvar = Condvar::new();

/// Runs `work` while no other thread enqueues, unless the turn is ended early with [`end_turn_of`].
pub fn exclusively<T>(work: impl FnOnce() -> T) -> T {
    thread_local! {
        // A driver may call the context's error callback from inside an enqueue.
        static HAS_TURN: Cell<bool> = const { Cell::new(false) };
    }
    if HAS_TURN.replace(true) {
        return work();
    }
    wait_until_free().holder = Some(Thread::current());
    let result = work();
    end_turn_of(Thread::current());
    HAS_TURN.set(false);
    result
}

fn wait_until_free() -> MutexGuard<'static, Turn> {
    let mut turn = lock(&TURN);
    turn.waiters += 1;
    turn = ENDED.wait_while(turn, |turn| turn.holder.is_some()).unwrap_or_else(PoisonError::into_inner);
    turn.waiters -= 1;
    turn
}

/// Lets other threads enqueue, if it is `thread`'s turn.
pub fn end_turn_of(thread: Thread) {
    let mut turn = lock(&TURN);
    if turn.holder.take_if(|holder| *holder == thread).is_some() && turn.waiters > 0 {
        ENDED.notify_one();
    }
}
