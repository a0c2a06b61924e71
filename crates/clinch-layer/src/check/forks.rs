//! What the checker does in the child of a fork.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clinch_model::Origin;
use clinch_model::judge::Judge;

use super::{FILTER, start_afresh, tell, thread, trials, with};
use crate::call;
use crate::os::{self, process, watch};

/// The first call of this process, or of the ancestor whose memory it has.
static FIRST_CALL: OnceLock<Origin> = OnceLock::new();
/// Whether the next call is one of those, or a child's that the judge must hear of.
static IS_NOTABLE: AtomicBool = AtomicBool::new(true);

thread_local!(static FORK: Cell<Option<Origin>> = const { Cell::new(None) });

pub fn start() {
    /// The stack is taken here, since in the child a lock that this needs may be held for good.
    extern "C" fn forks() {
        let origin = || call::as_layer(|| Origin { call: "fork", ..call::origin() });
        FORK.set(thread::runs_program().then(|| os::catch(origin)).flatten());
    }
    /// A child owns none of its parent's commands, so its copy of their memory is its own.
    extern "C" fn forked() {
        watch::forget_parent();
        FILTER.clear();
        trials::forget_parent();
        start_afresh();
        if let Some((&first, fork)) = FIRST_CALL.get().zip(FORK.get()) {
            tell(|judge| judge.forked(first, fork));
            IS_NOTABLE.store(true, Relaxed);
        }
    }
    process::before_fork(forks);
    process::in_forked_child(forked);
}

/// The program is about to make a call.
#[inline]
pub fn note_call() {
    if IS_NOTABLE.load(Relaxed) {
        FIRST_CALL.get_or_init(call::origin);
        IS_NOTABLE.store(with(Judge::called_after_fork) == Some(true), Relaxed);
        if !IS_NOTABLE.load(Relaxed) {
            trials::admit_fork();
        }
    }
}
