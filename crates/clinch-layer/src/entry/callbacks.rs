//! Tells a program's callback from the driver that runs it.
//!
//! A driver may run a callback in the middle of a call, when other OpenCL calls on that thread would be its own.
//! Each distinct callback gets a trampoline that marks it as the program's. Its user data is left alone, so there
//! is nothing to allocate and no need to know when it can last be called.

use std::mem::transmute_copy;
use std::sync::atomic::{AtomicUsize, Ordering};

use clinch_model::Notice;

use crate::{call, channel};

/// Stands for every callback type: on the supported processors each argument has its own register, and a
/// function ignores the registers that it has no parameter for.
type Callback = unsafe extern "system" fn(usize, usize, usize, usize);

const ROW: usize = 16;

static TARGETS: [AtomicUsize; ROW * ROW] = [const { AtomicUsize::new(0) }; ROW * ROW];

unsafe extern "system" fn trampoline<const HIGH: usize, const LOW: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) {
    // SAFETY: a trampoline is handed out only after its target is set, and the arguments are the driver's.
    unsafe { run(a, b, c, d, &TARGETS[HIGH * ROW + LOW]) }
}

#[inline(never)]
unsafe fn run(a: usize, b: usize, c: usize, d: usize, target: &AtomicUsize) {
    // SAFETY: the target is a callback that takes these arguments, or the first few of them.
    call::as_program(|| unsafe {
        transmute_copy::<usize, Callback>(&target.load(Ordering::Acquire))(a, b, c, d)
    });
}

macro_rules! trampolines {
    ($($high:literal)* ; $lows:tt) => { [$(trampolines!($high $lows)),*] };
    ($high:literal [$($low:literal)*]) => { [$(trampoline::<$high, $low>),*] };
}

static TRAMPOLINES: [[Callback; ROW]; ROW] =
    trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);

/// A function that runs `callback` as the program's code.
///
/// # Safety
/// `F` is a C function pointer that takes at most four integers or pointers and returns nothing.
pub unsafe fn wrapped<F: Copy>(callback: Option<F>) -> Option<F> {
    let callback = callback?;
    // SAFETY: a function pointer is one word.
    let address: usize = unsafe { transmute_copy(&callback) };
    // SAFETY: see `Callback`.
    Some(trampoline_for(address).map_or(callback, |trampoline| unsafe { transmute_copy(&trampoline) }))
}

fn trampoline_for(address: usize) -> Option<Callback> {
    let claim = |target: &AtomicUsize| match target.load(Ordering::Acquire) {
        0 => {
            target.compare_exchange(0, address, Ordering::AcqRel, Ordering::Acquire).unwrap_or_else(|won| won)
        }
        taken => taken,
    };
    let slot = TARGETS.iter().map(claim).position(|before| before == 0 || before == address);
    if slot.is_none() {
        channel::notice(Notice::unchecked(format!(
            "the program has more than {} callback functions, and calls inside the later ones may go unseen",
            TARGETS.len()
        )));
    }
    slot.map(|slot| TRAMPOLINES[slot / ROW][slot % ROW])
}
