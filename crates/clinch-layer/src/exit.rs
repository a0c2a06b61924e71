//! Work to do while the process exits.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::{mem, process};

use crate::os::{self, process::at_exit};
use crate::{call, channel};

type Hook = fn();

static LAST: Mutex<Vec<Hook>> = Mutex::new(Vec::new());

/// The process that started the modes. A forked child has a copy of their state, but owns none of it.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Runs `hook` at exit before the destructors of all that exists now, the driver's among them.
pub fn first(hook: Hook) {
    at_exit(move || run(hook));
}

/// Runs `hook` after every destructor of the program, when OpenCL can no longer be called.
pub fn last(hook: Hook) {
    LAST.lock().unwrap_or_else(PoisonError::into_inner).push(hook);
}

/// Makes this process the one in which the hooks run.
pub fn claim() {
    OWNER.store(process::id(), Relaxed);
}

fn run(hook: Hook) {
    if OWNER.load(Relaxed) == process::id() {
        call::as_layer(|| os::catch(hook));
    }
}

/// To be called when the layer is loaded. That is before the C runtime registers the destructors of libraries, and
/// handlers run in reverse, so this one follows them all.
pub fn prepare() {
    first(|| {
        let hooks = mem::take(&mut *LAST.lock().unwrap_or_else(PoisonError::into_inner));
        hooks.into_iter().for_each(run);
        if crate::stack::is_crowded() {
            channel::notice(clinch_model::Notice::note(
                "the program has so many different stacks that the later ones were cut short",
            ));
        }
        channel::close();
    });
}
