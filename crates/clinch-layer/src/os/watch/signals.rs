//! The signals by which pages, watchpoints and stepping report a touch, and the threads that can take them.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Mutex;
use std::time::Instant;

use clinch_model::judge::Touch;
use libc::{SIGSEGV, SIGTRAP, pid_t, siginfo_t, ucontext_t};

use super::limits::SURVEY_LIFE;
use super::{methods, observer, pages, stepping, watchpoints};
use crate::os::registers::Registers;
use crate::os::threads::{self, Signals};
use crate::os::{machine, signals};

/// The program's threads, each with the signals that it blocks.
struct Survey {
    threads: Option<Vec<(pid_t, Signals)>>,
    changes: u64,
    taken: Instant,
}

static SURVEY: Mutex<Option<Survey>> = Mutex::new(None);

thread_local!(static EXAMINING: Cell<bool> = const { Cell::new(false) });

/// Puts the checker in front of the program for this signal. `false` if that cannot be done.
pub fn claim(signal: c_int) -> bool {
    stepping::prepare();
    let is_claimed = signals::claim(signal, examine);
    if !is_claimed {
        methods::without_signals("the program has taken a signal from the checker by a direct system call");
    }
    is_claimed
}

/// `None` without `/proc`.
fn survey() -> Option<Vec<(pid_t, Signals)>> {
    let take = || {
        Some(
            threads::of_program()?
                .into_iter()
                .filter_map(|id| Some((id, threads::blocked_by(id)?)))
                .collect(),
        )
    };
    let Ok(mut latest) = SURVEY.try_lock() else { return take() };
    let changes = threads::changes();
    latest.take_if(|it| it.changes != changes || it.taken.elapsed() > SURVEY_LIFE);
    latest.get_or_insert_with(|| Survey { threads: take(), changes, taken: Instant::now() }).threads.clone()
}

/// For the child of a fork.
pub fn forget_threads() {
    SURVEY.try_lock().into_iter().for_each(|mut latest| *latest = None);
}

fn say_blocked() {
    observer().unchecked(
        "a thread has blocked signals that the checker needs, so early reads of host memory may go unseen",
    );
}

pub fn some_thread_blocks(signal: c_int) -> bool {
    survey().is_none_or(|threads| threads.iter().any(|(_, blocked)| blocked.has(signal)))
}

/// Whether pages may be protected. A fault with its signal blocked ends the process.
pub fn every_thread_takes_faults() -> bool {
    let is_blocked = some_thread_blocks(SIGSEGV) || Signals::blocked().has(SIGSEGV);
    if is_blocked {
        say_blocked();
    }
    !is_blocked && claim(SIGSEGV)
}

pub fn this_thread_takes_traps() -> bool {
    let is_blocked = Signals::blocked().has(SIGTRAP);
    if is_blocked {
        say_blocked();
    }
    !is_blocked
}

/// The threads that may get watchpoints, this one first.
pub fn threads_that_take_traps() -> Vec<pid_t> {
    let (own, all) = (threads::own_id(), survey().unwrap_or_default());
    if all.iter().any(|(_, blocked)| blocked.has(SIGTRAP)) {
        say_blocked();
    }
    let others =
        all.into_iter().filter(|&(id, blocked)| id != own && !blocked.has(SIGTRAP)).map(|(id, _)| id);
    let mut takers = Vec::from_iter(this_thread_takes_traps().then_some(own).into_iter().chain(others));
    if !takers.is_empty() && !claim(SIGTRAP) {
        takers.clear();
    }
    takers
}

/// A thread has just blocked these signals, so the methods that raise them must stop. This takes no lock, because a
/// signal handler may change the mask.
pub fn blocked(signals: Signals) {
    let lifted = signals.has(SIGSEGV) && pages::lift_each();
    let closed = signals.has(SIGTRAP) && watchpoints::close_all();
    if lifted || closed {
        say_blocked();
    }
}

/// Whether this thread is looking at a signal.
pub fn is_examining() -> bool {
    EXAMINING.get()
}

fn examine(signal: c_int, info: &siginfo_t, context: &mut ucontext_t) -> bool {
    let before = EXAMINING.replace(true);
    let is_ours = match signal {
        SIGSEGV => fault(info, context),
        SIGTRAP => trap(info, context),
        _ => false,
    };
    EXAMINING.set(before);
    is_ours
}

fn fault(info: &siginfo_t, context: &ucontext_t) -> bool {
    thread_local!(static RETRIED_AT: Cell<usize> = const { Cell::new(0) });
    const ACCESS_DENIED: c_int = 2;
    if info.si_code != ACCESS_DENIED {
        return false;
    }
    // SAFETY: a fault has an address.
    let address = unsafe { info.si_addr() } as usize;
    let readable = !pages::hides(&(address..address + 1));
    if !pages::lift_at(address) {
        return RETRIED_AT.replace(pages::lifted()) != pages::lifted();
    }
    if !observer().is_busy() {
        let touch = match readable || machine::fault_is_write(context) {
            true => Some(Touch::exact(address..address + 1, true)),
            false => stepping::read_that_faulted(address, context),
        };
        touch.into_iter().for_each(|touch| touched(touch, context));
    }
    true
}

fn trap(info: &siginfo_t, context: &mut ucontext_t) -> bool {
    let word = watchpoints::hit(info);
    if let Some(word) = word.as_ref().filter(|word| !word.is_empty() && observer().runs_program())
        && let Some((touch, earlier)) = stepping::touch_that_trapped(word, context)
    {
        touched(touch, &earlier);
    }
    let raised_on_purpose = info.si_code <= 0 || info.si_code == libc::SI_KERNEL;
    (!raised_on_purpose && stepping::step(context)) || word.is_some()
}

pub(super) fn touched(touch: Touch, context: &ucontext_t) {
    // SAFETY: the context is that of the running handler, so the frame that it interrupted is live.
    unsafe { observer().touched(touch, Registers::interrupted(context)) };
}
