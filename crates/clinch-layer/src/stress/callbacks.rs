//! The thread on which the program's callbacks run.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Condvar, LazyLock, Mutex, Once};
use std::time::{Duration, Instant};

use clinch_model::stress::Freedom;
use clinch_sys::*;

use super::choices::Choices;
use super::limits::{HEAD_START, LONG_DELAY, LONG_DELAYS, LONGEST_DRAIN, SHORT_DELAY};
use super::{lock, may};
use crate::os::sanitizer;

/// A call of the program's code.
pub struct Callback {
    /// The status that it waits for and is told.
    pub status: cl_int,
    pub run: Box<dyn FnOnce(cl_int) + Send>,
}

impl Callback {
    /// The same, for a command that ended with `status`.
    pub fn after(self, status: cl_int) -> Callback {
        Callback { status: if status < 0 { status } else { self.status }, ..self }
    }

    pub fn call(self) {
        (self.run)(self.status);
    }
}

struct Inbox {
    waiting: VecDeque<(Instant, Callback)>,
    /// Callbacks that were posted and have not returned.
    unfinished: usize,
    choices: Choices,
}

static INBOX: LazyLock<Mutex<Inbox>> =
    LazyLock::new(|| Mutex::new(Inbox { waiting: VecDeque::new(), unfinished: 0, choices: Choices::new(3) }));
static POSTED: Condvar = Condvar::new();
static DRAINED: Condvar = Condvar::new();

thread_local! {
    static IS_CALLBACK_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Has event callbacks run soon, in an order that the seed chooses.
pub fn post(mut callbacks: Vec<Callback>) {
    if callbacks.is_empty() {
        return;
    }
    let mut due = Instant::now();
    if may(Freedom::LateCallbacks) {
        let choices = &mut lock(&INBOX).choices;
        choices.rng.shuffle(&mut callbacks);
        choices.made += 1;
        due += if choices.made <= LONG_DELAYS { LONG_DELAY } else { SHORT_DELAY };
    }
    callbacks.into_iter().for_each(|callback| post_at(due, callback));
}

/// Has a callback run at `due`, after all that were posted before it.
pub fn post_at(due: Instant, callback: Callback) {
    static START: Once = Once::new();
    START.call_once(|| super::spawn("clinch-callback", serve));
    let mut inbox = lock(&INBOX);
    inbox.waiting.push_back((due, callback));
    inbox.unfinished += 1;
    POSTED.notify_one();
}

fn serve() {
    IS_CALLBACK_THREAD.set(true);
    loop {
        let posted = POSTED.wait_while(lock(&INBOX), |inbox| inbox.waiting.is_empty());
        let next = posted.unwrap_or_else(|poisoned| poisoned.into_inner()).waiting.pop_front();
        let Some((due, callback)) = next else { continue };
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        sanitizer::acquire();
        callback.call();
        let mut inbox = lock(&INBOX);
        inbox.unfinished -= 1;
        if inbox.unfinished == 0 {
            DRAINED.notify_all();
        }
    }
}

/// WaitList, within reason, until every callback that was posted has returned.
pub fn drain() {
    drain_within(LONGEST_DRAIN);
}

fn drain_within(limit: Duration) {
    if !IS_CALLBACK_THREAD.get() {
        drop(DRAINED.wait_timeout_while(lock(&INBOX), limit, |inbox| inbox.unfinished > 0));
    }
}

/// Gives the `CL_SUBMITTED` and `CL_RUNNING` callbacks of a command time to finish before it really starts.
pub fn run_ahead(callbacks: Vec<Callback>) {
    if !callbacks.is_empty() {
        post(callbacks);
        drain_within(HEAD_START);
    }
}

/// Lets callbacks finish before a wait returns, unless they may be late.
pub fn keep_up() {
    if !may(Freedom::LateCallbacks) {
        drain();
    }
}
