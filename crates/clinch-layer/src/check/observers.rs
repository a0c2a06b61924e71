//! What the checker does when the program frees or touches memory, and starts or ends a thread.

use clinch_model::Origin;
use clinch_model::region::Span;

use super::judge::{Checker, Touch};
use super::watch::{self, filter, stepping};
use super::{thread, with};
use crate::os::interpose::memory;
use crate::os::threads::{self, Signals};
use crate::os::{keeping_errno, signal_stack};

struct Observer;

pub fn start() {
    memory::observe(&Observer);
    threads::observe(&Observer);
}

/// Runs `work` if the checker may be interested in `span`.
#[inline]
fn if_watched(span: &Span, work: impl FnOnce()) {
    if filter::may_hold(span) {
        stepping::paused(|| keeping_errno(work));
    }
}

/// Some code reads or writes host memory that may be watched.
pub fn touched(touch: Touch, origin: impl FnOnce() -> Origin) {
    if thread::runs_program() {
        with(|checker| checker.touched(&touch, origin));
    } else {
        with(|checker| checker.yield_to_driver(&touch.span));
    }
}

impl memory::Observer for Observer {
    fn is_interested_from(&self, start: usize) -> bool {
        filter::has_any_from(start)
    }

    fn freed(&self, span: Span, call: &'static str) {
        if_watched(&span, || {
            let by_program = thread::runs_program();
            let by =
                || by_program.then(|| thread::origin_of(call)).filter(|by| !thread::works_for_driver(by));
            with(|checker| checker.freed(&span, by));
        });
    }

    fn remapped(&self, span: Span) {
        if_watched(&span, || with(|checker| checker.drop_guards(&span)).unwrap_or(()));
    }

    fn transferred(&self, span: Span, writes: bool, call: &'static str) {
        if_watched(&span, || touched(Touch::exact(span.clone(), writes), || thread::origin_of(call)));
    }
}

impl threads::Observer for Observer {
    /// It may inherit watchpoints.
    fn starts(&self) {
        signal_stack::provide();
    }

    fn ends(&self) {
        stepping::stop();
        if thread::has_called() {
            with(Checker::thread_ends);
        }
    }

    fn blocks(&self, signals: Signals) {
        keeping_errno(|| watch::signals::blocked(signals));
    }
}
