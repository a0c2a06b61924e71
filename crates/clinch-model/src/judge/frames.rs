//! Local variables that are lent to a command, and the return of the function that owns them.

use super::Judge;
use super::host::Owner;
use crate::Origin;
use crate::region::Span;

/// A stack frame that has lent some of its variables.
pub struct LentFrame {
    thread: u32,
    owner: Owner,
    span: Span,
}

impl LentFrame {
    pub(super) fn end(&self) -> Option<usize> {
        self.owner.activation.map(|activation| activation.end)
    }
}

impl Judge {
    /// This thread makes its first call.
    pub fn thread_begins(&mut self) {
        self.callers.insert(self.host.call_without_stack().thread, self.host.stack());
    }

    /// This thread ends, and so do all its frames.
    pub fn thread_ends(&mut self) {
        let Origin { thread, number, .. } = self.host.call_without_stack();
        self.callers.remove(&thread);
        self.end_frames(|| Origin { thread, number, ..Origin::default() }, |_| true);
    }

    /// If `span` is a local variable of this thread, notes its frame so that a return from there is noticed.
    pub(super) fn lend_frame(&mut self, span: &Span) {
        if !self.host.stack().contains(&span.start) {
            return;
        }
        let Some(owner) = self.host.owner_of(span.start).filter(|owner| owner.activation.is_some()) else {
            return;
        };
        let thread = self.host.call_without_stack().thread;
        match self.frames.iter_mut().find(|frame| frame.thread == thread && frame.owner == owner) {
            Some(frame) => frame.span = frame.span.start.min(span.start)..frame.span.end.max(span.end),
            None => self.frames.push(LentFrame { thread, owner, span: span.clone() }),
        }
    }

    /// The end of the innermost frame of this thread that has lent something.
    pub(super) fn innermost_lender(&self) -> Option<usize> {
        self.frames
            .iter()
            .filter(|frame| frame.thread == self.host.call_without_stack().thread)
            .filter_map(LentFrame::end)
            .min()
    }

    /// Looks whether this thread has returned from a frame that lent memory.
    #[inline]
    pub(super) fn check_frames(&mut self, at: impl Fn() -> Origin) {
        if !self.frames.is_empty() {
            // Frames with another root say nothing of a fibre that is only suspended.
            let host = self.host;
            self.end_frames(at, |frame| {
                host.owner_of(frame.span.start)
                    .is_some_and(|now| now.root == frame.owner.root && now != frame.owner)
            });
        }
    }

    /// This thread has returned from the frame that ends at `end`.
    pub fn frame_left(&mut self, end: usize, at: Origin) {
        self.end_frames(|| at, |frame| frame.end() == Some(end));
    }

    pub(super) fn end_frames(&mut self, at: impl Fn() -> Origin, is_left: impl Fn(&LentFrame) -> bool) {
        let (thread, mut frames) = (self.host.call_without_stack().thread, std::mem::take(&mut self.frames));
        frames.retain(|frame| {
            if frame.thread != thread {
                return true;
            }
            if is_left(frame) {
                // Another thread may have been given a later frame's variables at the same addresses.
                let lenders = self
                    .loans
                    .iter()
                    .filter(|loan| loan.allocation.is_none() && loan.region.first_in(&frame.span).is_some());
                let wrappers = self
                    .allocations_behind(&frame.span)
                    .into_iter()
                    .filter_map(|id| self.allocations.get(&id));
                if lenders
                    .map(|it| it.origin)
                    .chain(wrappers.map(|it| it.created))
                    .all(|by| by.thread == thread)
                {
                    self.freed(&frame.span, || Some(at()));
                }
                return false;
            }
            self.host.filter().may_hold(&frame.span)
        });
        self.frames = frames;
    }
}
