//! Tells the `clinch` program where a process crashed, and whether that was the layer's fault.

use std::cell::Cell;
use std::sync::OnceLock;

use clinch_model::record::Crash;
use clinch_model::{Record, Site};

use crate::os::signals::Fault;
use crate::os::{objects, unwind};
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
    // SAFETY: by the contract both bytes are readable. If the program is wrong, this is where it should crash.
    unsafe {
        start.read_volatile();
        start.wrapping_add(length - 1).read_volatile();
    }
}

pub fn report(fault: &Fault) {
    thread_local!(static REPORTING: Cell<bool> = const { Cell::new(false) });
    // Walking a damaged stack may crash too.
    let is_second = REPORTING.replace(true);
    let pc = fault.registers.pc;
    let in_layer = objects::at(pc, objects::Object::is_layer) == Some(true);
    let in_argument = unwind::function_at(pc) == Some(try_argument as *const () as usize);
    let blame = BLAME
        .get()
        .filter(|_| fault.by_instruction && !is_second && !in_argument)
        .and_then(|blame| blame(in_layer));
    let mut site =
        Site { role: "crashed".into(), thread: call::thread(), number: call::total(), ..Site::default() };
    if !is_second {
        // SAFETY: the frame that crashed is live.
        site.stack = unsafe { stack::capture_from(fault.registers, blame.is_some()) };
    }
    site.call = call::name().into();
    let (Fault { signal, is_fatal, .. }, address) = (*fault, fault.address.map(|address| address as u64));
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
