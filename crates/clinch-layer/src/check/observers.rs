//! What the checker does when the program frees or touches memory, and starts or ends a thread.

use clinch_model::Origin;
use clinch_model::judge::{Judge, Touch};
use clinch_model::region::Span;

use super::{FILTER, tell, thread};
use crate::os::registers::Registers;
use crate::os::threads::{self, Signals};
use crate::os::watch::{self, stepping};
use crate::os::{keeping_errno, observers, signal_stack};
use crate::{call, channel, stack};

struct Observer;

pub fn start() {
    watch::start(&Observer).unwrap_or_else(channel::fail);
    observers::observe(&Observer);
    threads::observe(&Observer);
}

/// Runs `work` if the judge may be interested in `span`.
#[inline]
fn if_watched(span: &Span, work: impl FnOnce()) {
    if FILTER.may_hold(span) {
        stepping::paused(|| keeping_errno(work));
    }
}

/// Some code reads or writes host memory that may be watched.
fn touched(touch: Touch, origin: impl FnOnce() -> Origin) {
    if thread::runs_program() {
        tell(|judge| judge.touched(&touch, origin));
    } else {
        tell(|judge| judge.discard_guards(&touch.span));
    }
}

/// # Safety
/// `registers` describe a live frame of this thread.
unsafe fn origin_at(registers: Registers) -> Origin {
    // SAFETY: the frame is live.
    let stack = unsafe { stack::capture_from(registers, false) };
    Origin { call: "", stack, ..call::origin_without_stack() }
}

impl observers::Observer for Observer {
    fn is_interested_from(&self, start: usize) -> bool {
        FILTER.has_any_from(start)
    }

    fn freed(&self, span: Span, call: &'static str) {
        if_watched(&span, || {
            let by_program = thread::runs_program();
            let by = || {
                by_program
                    .then(|| Origin { call, ..call::origin() })
                    .filter(|by| !thread::works_for_driver(by))
            };
            tell(|judge| judge.freed(&span, by));
        });
    }

    fn remapped(&self, span: Span) {
        if_watched(&span, || tell(|judge| judge.drop_guards(&span)));
    }

    fn transferred(&self, span: Span, writes: bool, call: &'static str) {
        if_watched(&span, || {
            touched(Touch::by_transfer(span.clone(), writes), || Origin { call, ..call::origin() })
        });
    }
}

impl watch::Observer for Observer {
    fn runs_program(&self) -> bool {
        thread::runs_program()
    }

    fn is_busy(&self) -> bool {
        thread::is_busy()
    }

    unsafe fn touched(&self, touch: Touch, by: Registers) {
        // SAFETY: the frame stays live until this returns.
        touched(touch, || unsafe { origin_at(by) });
    }

    unsafe fn returned(&self, frame_end: usize, to: Registers) {
        // SAFETY: the frame stays live until this returns.
        tell(|judge| judge.frame_left(frame_end, unsafe { origin_at(to) }));
    }

    fn unchecked(&self, what: &str) {
        channel::unchecked(what);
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
            tell(Judge::thread_ends);
        }
    }

    fn blocks(&self, signals: Signals) {
        keeping_errno(|| watch::signals::blocked(signals));
    }
}
