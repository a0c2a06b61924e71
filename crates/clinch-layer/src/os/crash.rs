//! Tells the `clinch` program where a process crashed, and whether that was the layer's fault.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;

use clinch_model::record::Crash;
use clinch_model::{Record, Site};
use libc::{siginfo_t, ucontext_t};

use super::{machine, objects};
use crate::{call, channel, stack};

/// Says whose fault a crash of this thread is, given whether the instruction is the layer's. If it is clinch's, the
/// answer says what the user can do about it.
pub type Blame = fn(in_layer: bool) -> Option<String>;

/// The answer for a crash that no setting avoids.
pub const NO_SETTING: &str = "no setting avoids it; please report it, with the stack above";

static BLAME: OnceLock<Blame> = OnceLock::new();

/// Lets a mode take the blame for crashes. The first mode to ask decides.
pub fn take_blame(blame: Blame) {
    BLAME.get_or_init(|| blame);
}

/// Reads the ends of an array that the program passed, so that a bad pointer is not taken for the layer's mistake.
///
/// # Safety
/// The program claims that there are `length` bytes at `start`, and `length` is not 0.
#[inline(never)]
pub unsafe fn try_argument(start: *const u8, length: usize) {
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        start.read_volatile();
        start.wrapping_add(length - 1).read_volatile();
    }
}

/// `is_fatal` unless a handler of the program gets the signal next.
pub(super) fn report(signal: c_int, info: &siginfo_t, context: &ucontext_t, is_fatal: bool) {
    thread_local!(static REPORTING: Cell<bool> = const { Cell::new(false) });
    // Walking a damaged stack may crash too.
    let is_second = REPORTING.replace(true);
    let (pc, is_fault) = (machine::pc(context), info.si_code > 0);
    let in_layer = objects::at(pc, objects::Object::is_layer) == Some(true);
    let in_argument = stack::function_at(pc) == Some(try_argument as *const () as usize);
    let blame =
        BLAME.get().filter(|_| is_fault && !is_second && !in_argument).and_then(|blame| blame(in_layer));
    let mut site =
        Site { role: "crashed".into(), thread: call::thread(), number: call::total(), ..Site::default() };
    if !is_second {
        // SAFETY: the context is that of the running handler.
        site.stack = unsafe { stack::capture_signal(context, blame.is_some()) };
    }
    site.call = call::name().unwrap_or_default().into();
    let has_address =
        matches!(signal, libc::SIGSEGV | libc::SIGBUS) && is_fault && info.si_code != libc::SI_KERNEL;
    // SAFETY: these faults have an address.
    let address = has_address.then(|| unsafe { info.si_addr() } as u64);
    channel::send(&Record::Crash(Box::new(Crash {
        signal,
        address,
        is_fatal,
        site,
        last_call: call::latest(),
    })));
    if let Some(advice) = blame {
        channel::fail(format!("the crash is clinch's fault, not the program's: {advice}"));
    }
    REPORTING.set(is_second);
}
