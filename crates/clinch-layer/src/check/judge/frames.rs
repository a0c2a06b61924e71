//! Local variables that are lent to a command, and the return of the function that owns them.

use clinch_model::Origin;
use clinch_model::region::Span;

use super::Checker;
use crate::call;
use crate::check::thread::{self, Owner};
use crate::check::watch::filter;

/// A stack frame that has lent some of its variables.
pub struct LentFrame {
    thread: u32,
    owner: Owner,
    span: Span,
}

impl LentFrame {
    fn end(&self) -> Option<usize> {
        self.owner.activation.map(|activation| activation.end)
    }
}

impl Checker {
    /// This thread makes its first call.
    pub fn thread_begins(&mut self, stack: Span) {
        self.callers.insert(call::thread(), stack);
    }

    pub fn thread_ends(&mut self) {
        self.callers.remove(&call::thread());
        self.end_frames(
            || Origin { thread: call::thread(), number: call::number(), ..Origin::default() },
            |_| true,
        );
    }

    /// If `span` is a local variable of this thread, notes its frame so that a return from there is noticed.
    pub(super) fn lend_frame(&mut self, span: &Span) {
        if !thread::stack_bounds().contains(&span.start) {
            return;
        }
        let Some(owner) = thread::owner_of(span.start).filter(|owner| owner.activation.is_some()) else {
            return;
        };
        let thread = call::thread();
        match self.frames.iter_mut().find(|frame| frame.thread == thread && frame.owner == owner) {
            Some(frame) => frame.span = frame.span.start.min(span.start)..frame.span.end.max(span.end),
            None => self.frames.push(LentFrame { thread, owner, span: span.clone() }),
        }
    }

    /// The end of the innermost frame of this thread that has lent something.
    pub(super) fn innermost_lender(&self) -> Option<usize> {
        self.frames.iter().filter(|frame| frame.thread == call::thread()).filter_map(LentFrame::end).min()
    }

    /// Looks whether this thread has returned from a frame that lent memory.
    #[inline]
    pub fn check_frames(&mut self, at: impl Fn() -> Origin) {
        if !self.frames.is_empty() {
            // Frames with another root say nothing of a fibre that is only suspended.
            self.end_frames(at, |frame| {
                thread::owner_of(frame.span.start)
                    .is_some_and(|now| now.root == frame.owner.root && now != frame.owner)
            });
        }
    }

    /// This thread has returned from the frame that ends at `end`.
    pub fn frame_left(&mut self, end: usize, at: Origin) {
        self.end_frames(|| at, |frame| frame.end() == Some(end));
    }

    fn end_frames(&mut self, at: impl Fn() -> Origin, is_left: impl Fn(&LentFrame) -> bool) {
        let (thread, mut frames) = (call::thread(), std::mem::take(&mut self.frames));
        frames.retain(|frame| {
            if frame.thread != thread {
                return true;
            }
            if is_left(frame) {
                // Another thread may have been given a later frame's variables at the same addresses.
                let lenders = self
                    .loans
                    .iter()
                    .filter(|loan| loan.store.is_none() && loan.region.first_in(&frame.span).is_some());
                let wrappers =
                    self.stores_behind(&frame.span).into_iter().filter_map(|id| self.stores.get(&id));
                if lenders
                    .map(|it| it.origin)
                    .chain(wrappers.map(|it| it.created))
                    .all(|by| by.thread == thread)
                {
                    self.freed(&frame.span, || Some(at()));
                }
                return false;
            }
            filter::may_hold(&frame.span)
        });
        self.frames = frames;
    }
}
