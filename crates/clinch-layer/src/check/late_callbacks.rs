//! The thread for event callbacks that must not run where or when the driver calls them.
//!
//! They keep their order, so while one is waiting here, later ones join it. They are not held back once the program
//! blocks or exits, since many drivers have run the callbacks of a command by the time that a wait for it returns.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use clinch_model::judge::Timing;

use super::limits::{CALLBACK_DELAY, LONGEST_CALLBACK_DELAY, LONGEST_WAIT_BESIDE_CALLBACK};
use super::thread;
use crate::call;
use crate::os::sanitizer;
use crate::os::watch::stepping;

type Callback = Box<dyn FnOnce() + Send>;

struct Waiting {
    callbacks: VecDeque<(Timing, Callback)>,
    /// How many threads of the program wait for them.
    blocked: usize,
}

static WAITING: Mutex<Waiting> = Mutex::new(Waiting { callbacks: VecDeque::new(), blocked: 0 });
static CHANGED: Condvar = Condvar::new();
/// The callbacks that were given to the thread and have not returned.
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
/// The process in which the thread was started. The child of a fork has no such thread, and delays nothing.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn waiting() -> MutexGuard<'static, Waiting> {
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether some callback has been given to the thread, and has not returned.
pub fn any() -> bool {
    UNFINISHED.load(SeqCst) > 0 && OWNER.load(SeqCst) == std::process::id()
}

/// Has the callback run on the thread, or here if there can be none.
pub fn post(timing: Timing, callback: Callback) {
    let process = std::process::id();
    if OWNER.compare_exchange(0, process, SeqCst, SeqCst).is_ok()
        && call::spawn("clinch-callback", serve).is_err()
    {
        OWNER.store(u32::MAX, SeqCst);
    }
    if OWNER.load(SeqCst) != process {
        return callback();
    }
    // A thread sanitizer cannot see the locks here, and must be told of the order that they give.
    sanitizer::release();
    UNFINISHED.fetch_add(1, SeqCst);
    waiting().callbacks.push_back((timing, callback));
    CHANGED.notify_all();
}

fn serve() {
    loop {
        let ready = CHANGED.wait_while(waiting(), |it| it.callbacks.is_empty());
        let Some((timing, callback)) = ready.unwrap_or_else(PoisonError::into_inner).callbacks.pop_front()
        else {
            continue;
        };
        // The program runs a thousand times slower while it is stepped through, so that time does not count.
        let (since, mut steps) = (Instant::now(), None);
        while timing == Timing::Late
            && since.elapsed() < LONGEST_CALLBACK_DELAY
            && steps.replace(stepping::taken()) != steps
        {
            wait_while(CALLBACK_DELAY, |it| it.blocked == 0);
        }
        sanitizer::acquire();
        callback();
        sanitizer::release();
        let guard = waiting();
        UNFINISHED.fetch_sub(1, SeqCst);
        drop(guard);
        CHANGED.notify_all();
    }
}

fn wait_while(limit: Duration, condition: impl FnMut(&mut Waiting) -> bool) {
    drop(CHANGED.wait_timeout_while(waiting(), limit, condition));
}

/// The program has waited for commands, or exits. The callbacks that are held back run now, and get a moment to return.
#[inline]
pub fn catch_up() {
    if any() && thread::callback().is_none() {
        waiting().blocked += 1;
        CHANGED.notify_all();
        wait_while(LONGEST_WAIT_BESIDE_CALLBACK, |_| any());
        waiting().blocked -= 1;
    }
    if OWNER.load(SeqCst) != 0 {
        sanitizer::acquire();
    }
}
