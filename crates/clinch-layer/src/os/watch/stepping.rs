//! Follows the program one instruction at a time, for a short while after an OpenCL call returns.
//!
//! This is exact to the byte for any kind of memory, and protects nothing, so no system call fails. But a step
//! costs some microseconds, so the checker opens a [`Window`] only the first few times that it sees a call site,
//! and the process earns its steps as it runs.

use std::arch::naked_asm;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use clinch_model::judge::Window;
use clinch_model::region::Region;
use libc::ucontext_t;

pub(super) use super::instruction::{prepare, read_that_faulted, touch_that_trapped};
use super::limits::*;
use super::methods::Method;
use super::{c_library, instruction, observer, signals};
use crate::os::registers::Registers;
use crate::os::{machine, signal_stack};

const TRAP_FLAG: i64 = 0x100;

static TAKEN: AtomicU64 = AtomicU64::new(0);
/// When the program began to use OpenCL.
static BEGAN: LazyLock<Instant> = LazyLock::new(Instant::now);
/// Where the layer's OpenCL functions begin, in order.
static ENTRIES: OnceLock<Vec<usize>> = OnceLock::new();

thread_local! {
    static WINDOW: RefCell<Window> = const { RefCell::new(Window::EMPTY) };
    /// Whether the latest instruction returned from the frame that the window is about.
    static RETURNED: Cell<bool> = const { Cell::new(false) };
    /// Whether the latest instruction was the C library's or the dynamic linker's.
    static IN_LIBRARY: Cell<bool> = const { Cell::new(false) };
    /// `None` on a thread that never stepped, where a trap flag is the program's own.
    static STEPS_LEFT: Cell<Option<u32>> = const { Cell::new(None) };
}

/// From now on the process earns steps.
pub fn begin() {
    LazyLock::force(&BEGAN);
}

/// Has a window end as soon as it reaches one of these functions. They would [`stop`] it too, but many steps later.
pub fn end_at(mut entries: Vec<usize>) {
    entries.sort_unstable();
    ENTRIES.get_or_init(|| entries);
}

/// Whether this process can step at all.
pub fn works() -> bool {
    Method::Stepping.is_allowed() && signals::claim(libc::SIGTRAP)
}

/// How many steps the process has taken.
pub fn taken() -> u64 {
    TAKEN.load(Relaxed)
}

fn steps_earned() -> u64 {
    let age = BEGAN.elapsed();
    let steps = |time_for_one: Duration| (age.as_micros() / time_for_one.as_micros()) as u64;
    FIRST_STEPS + steps(TIME_FOR_EARLY_STEP).min(EARLY_STEPS + steps(TIME_FOR_LATER_STEP))
}

/// Opens a window for the code after the current call, if the process can afford it and this thread takes the signal.
pub fn open(window: Window) {
    let (earned, taken) = (steps_earned(), taken());
    let left = u32::try_from(earned.saturating_sub(taken)).unwrap_or(u32::MAX);
    let is_spent = taken >= earned + if window.is_first { RESERVED_STEPS } else { 0 };
    // No window takes more than half of what is left, so that each later call site gets some.
    let steps = match (window.is_needed, window.is_first) {
        (true, true) => LONG_WINDOW.min(left / 2).max(SHORTEST_WINDOW),
        (true, false) => SHORT_WINDOW.min(left / 4).max(SHORTEST_WINDOW / 2),
        (false, _) => SHORTEST_WINDOW.min(left / 4),
    };
    if is_spent && window.is_needed && Method::Stepping.is_allowed() {
        observer().unchecked("some early reads in the middle of a small result, because stepping had used up its share of the time");
    } else if steps > 0 && works() && signals::this_thread_takes_traps() {
        signal_stack::provide();
        WINDOW.set(window);
        RETURNED.set(false);
        STEPS_LEFT.set(Some(steps));
    }
}

/// Begins to step if a window is open. This is the last thing that a call does, so that the steps are the program's.
#[inline(always)]
pub fn start() {
    if STEPS_LEFT.get().is_some_and(|left| left > 0) {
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
    TAKEN.fetch_add(1, Relaxed);
    let goes_on = left > 0 && inspect(context);
    STEPS_LEFT.set(Some(if goes_on { left - 1 } else { 0 }));
    if !goes_on {
        context.uc_mcontext.gregs[libc::REG_EFL as usize] &= !TRAP_FLAG;
    }
    true
}

/// Whether to go on.
fn inspect(context: &ucontext_t) -> bool {
    let (pc, sp) = (machine::pc(context), context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize);
    if RETURNED.get() {
        // SAFETY: the context is that of the running handler, so the frame that it interrupted is live.
        unsafe { observer().returned(sp, Registers::interrupted(context)) };
        return false;
    }
    if ENTRIES.get().is_some_and(|entries| entries.binary_search(&pc).is_ok()) {
        return false;
    }
    // Binding a function takes hundreds of steps, and an OpenCL call would end the window anyway.
    if !IN_LIBRARY.replace(c_library::has(pc)) && c_library::binds_opencl_function(context) {
        return false;
    }
    let Some(step) = instruction::next(context) else { return false };
    if !observer().runs_program() {
        return true;
    }
    WINDOW.with_borrow_mut(|window| {
        // Only a return is sure to end a frame. The stack pointer also rises when the thread changes fibres.
        RETURNED.set(step.returns() && window.frame_end == Some(sp + size_of::<usize>()));
        for access in step.accesses.iter().flatten() {
            for (region, reads) in &mut window.watched {
                if (access.writes || *reads)
                    && region.first_in(&access.span).is_some()
                    && let Some(touch) = step.touch(access, context)
                {
                    if touch.is_certain_of(region) {
                        *region = Region::default();
                    }
                    signals::touched(touch, context);
                }
            }
        }
        !window.is_empty()
    })
}

/// Gives the flag's old state.
#[unsafe(naked)]
extern "C" fn set_trap_flag(on: bool) -> bool {
    naked_asm!("pushfq", "btr dword ptr [rsp], 8", "setc al", "or [rsp + 1], dil", "popfq", "ret");
}
