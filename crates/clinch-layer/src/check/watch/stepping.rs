//! Follows the program one instruction at a time, for a short while after an OpenCL call returns.
//!
//! This is exact to the byte for any kind of memory, and protects nothing, so no system call fails. But a step
//! costs some microseconds, so the checker opens a [`Window`] only the first few times that it sees a call site.

use std::arch::naked_asm;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use clinch_model::region::Region;
use libc::ucontext_t;

pub use super::instruction::{has_just_written, prepare};
use super::{instruction, library, signals};
use crate::check::means::Means;
use crate::check::{self, Window, thread};

const TRAP_FLAG: i64 = 0x100;
/// The steps of a window at a new call site, and of any other. A glance is all that is left near the limit.
const LONG_WINDOW: u32 = 8_000;
const SHORT_WINDOW: u32 = 1_000;
const GLANCE: u32 = 400;
/// The steps that a process may take at once, and how many more it earns in each second of processor time.
const FIRST_STEPS: u64 = 60_000;
const STEPS_A_SECOND: u64 = 3_000;
/// Where steps are slow, as on a busy machine, a long window ends after this time.
const LONGEST: Duration = Duration::from_millis(150);

static TAKEN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static WINDOW: RefCell<Window> = const { RefCell::new(Window::EMPTY) };
    static OPENED: Cell<Option<Instant>> = const { Cell::new(None) };
    /// `None` on a thread that never stepped, where a trap flag is the program's own.
    static STEPS_LEFT: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Whether this process can step at all.
pub fn works() -> bool {
    Means::Stepping.is_allowed() && signals::take_over(libc::SIGTRAP)
}

/// Begins to step, if the process can afford it and this thread takes the signal.
pub fn start(window: Window) {
    let earned = FIRST_STEPS + processor_seconds() * STEPS_A_SECOND;
    let steps = match earned.saturating_sub(TAKEN.load(Relaxed)) {
        0 => return,
        left if left < FIRST_STEPS / 3 => GLANCE,
        _ if window.is_first => LONG_WINDOW,
        _ => SHORT_WINDOW,
    };
    if works() && takes_traps() {
        WINDOW.set(window);
        OPENED.set(Some(Instant::now()));
        STEPS_LEFT.set(Some(steps));
        set_trap_flag(true);
    }
}

#[inline]
pub fn stop() {
    if STEPS_LEFT.get().is_some_and(|left| left > 0) {
        STEPS_LEFT.set(Some(0));
        set_trap_flag(false);
    }
}

/// Runs the checker's own `work` at full speed.
pub fn paused<T>(work: impl FnOnce() -> T) -> T {
    let was_stepping = STEPS_LEFT.get().is_some_and(|left| left > 0) && set_trap_flag(false);
    let result = work();
    if was_stepping {
        set_trap_flag(true);
    }
    result
}

/// Looks at the instruction that is about to run. `false` if the trap was no step of ours.
pub fn step(context: &mut ucontext_t) -> bool {
    let stepping = context.uc_mcontext.gregs[libc::REG_EFL as usize] & TRAP_FLAG != 0;
    let Some(left) = STEPS_LEFT.get() else { return false };
    if !stepping {
        // The instruction that clears the flag still traps.
        let pc = context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
        return pc.wrapping_sub(set_trap_flag as *const () as usize) < 32;
    }
    let is_late = (SHORT_WINDOW + 1..LONG_WINDOW - SHORT_WINDOW).contains(&left)
        && OPENED.get().is_some_and(|opened| opened.elapsed() > LONGEST);
    TAKEN.fetch_add(if is_late { left.into() } else { 1 }, Relaxed);
    let goes_on = left > 0 && !is_late && inspect(context);
    STEPS_LEFT.set(Some(if goes_on { left - 1 } else { 0 }));
    if !goes_on {
        context.uc_mcontext.gregs[libc::REG_EFL as usize] &= !TRAP_FLAG;
    }
    true
}

/// Whether to go on.
fn inspect(context: &ucontext_t) -> bool {
    let register = |name: i32| context.uc_mcontext.gregs[name as usize] as usize;
    let Some(accesses) = instruction::next(context) else { return false };
    if !thread::runs_program() {
        return true;
    }
    WINDOW.with_borrow_mut(|window| {
        if window.frame_ends.contains(&register(libc::REG_RSP)) {
            check::with(|checker| checker.frames_left(register(libc::REG_RSP), signals::origin(context)));
            return false;
        }
        for access in accesses.into_iter().flatten() {
            for (region, reads) in &mut window.watched {
                let Some(hit) = region.first_in(&access.span).filter(|_| access.writes || *reads) else {
                    continue;
                };
                if access.writes || access.exact || !library::may_overread(register(libc::REG_RIP)) {
                    *region = Region::default();
                    signals::touched(hit, access.writes, context);
                }
            }
        }
        !window.is_empty()
    })
}

/// By the clock on the wall, a process on a busy machine would earn steps faster than it can take them.
fn processor_seconds() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: this only fills `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as u64
}

fn takes_traps() -> bool {
    // SAFETY: this only reads the mask into a set of ours.
    unsafe {
        let mut blocked = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        libc::sigismember(&blocked, libc::SIGTRAP) == 0
    }
}

/// Gives the flag's old state.
#[unsafe(naked)]
extern "C" fn set_trap_flag(on: bool) -> bool {
    naked_asm!("pushfq", "btr dword ptr [rsp], 8", "setc al", "or [rsp + 1], dil", "popfq", "ret");
}
