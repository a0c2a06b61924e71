//! The program's callbacks. That one runs shows the program how far its commands have got.

use clinch_sys::{CL_COMPLETE, CL_RUNNING};

use super::Judge;
use super::allocations::{AllocationId, Memory};
use super::guards::{Cause, Guard};
use crate::Origin;
use crate::order::{Point, Progress, UserEvents};

/// What the program learns when a callback runs.
pub(super) enum Evidence {
    Nothing,
    Reached(Point, Progress),
    /// This view of this allocation is being deleted.
    Deleted(AllocationId, u64),
}

/// When an event's callback should run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Where the driver has called it.
    Now,
    /// On another thread. The driver calls it inside the program's own call only because the checker has completed the
    /// command early, and the program may be holding a lock that the callback takes.
    Elsewhere,
    /// On another thread, and a little later. It ends the guards of its command, which the program should meet first.
    Late,
}

/// A callback that has yet to return.
pub struct Registered {
    pub origin: Origin,
    evidence: Evidence,
    /// The user events that hold it up, if the program may be sleeping until it runs.
    pub awaited_behind: Option<UserEvents>,
}

impl Judge {
    pub(super) fn register(&mut self, evidence: Evidence, awaited_behind: Option<UserEvents>) {
        if awaited_behind.as_ref().is_some_and(|blockers| self.order.is_blocked(blockers)) {
            self.start_watchdog();
        }
        let origin = self.host.call();
        self.callbacks.insert(origin.number, Registered { origin, evidence, awaited_behind });
    }

    /// The current call registers a callback for when `event` reaches `status`.
    pub fn event_callback_registered(&mut self, event: usize, status: i32) {
        let point = self.event(event).map(|(event, _)| event.point.clone()).unwrap_or_default();
        let blockers = point.blockers().clone();
        let evidence = match status {
            CL_COMPLETE => Evidence::Reached(point, Progress::Finished),
            CL_RUNNING => Evidence::Reached(point.predecessors(), Progress::Polled),
            _ => Evidence::Nothing,
        };
        self.register(evidence, Some(blockers));
    }

    /// The current call starts a build that ends with a callback.
    pub fn build_callback_registered(&mut self) {
        self.register(Evidence::Nothing, Some(UserEvents::default()));
    }

    /// The current call registers a destructor callback for a memory object.
    pub fn destructor_registered(&mut self, address: usize) {
        if let Some(&Memory { allocation, id, .. }) = self.memory(address) {
            self.allocations.entry(allocation).and_modify(|it| it.destructors += 1);
            self.register(Evidence::Deleted(allocation, id), None);
        }
    }

    /// When to run the event callback that the call of this number registered, now that the driver has called for it.
    pub fn callback_timing(&mut self, number: u64) -> Timing {
        let Some(Registered { origin, evidence: Evidence::Reached(point, Progress::Finished), .. }) =
            self.callbacks.get(&number)
        else {
            return Timing::Now;
        };
        let would_end = |guard: &Guard| matches!(guard.cause, Cause::Lent { stamp, .. } if guard.watch.closely && point.follows(stamp));
        let is_early =
            |stamp| self.completed_early.follows(stamp) && self.order.progress(stamp) == Progress::Pending;
        if self.guards.iter().any(would_end) && self.sampling.delay_is_due(origin.stack) {
            Timing::Late
        } else if self.host.is_in_call() && point.stamp().is_some_and(is_early) {
            Timing::Elsewhere
        } else {
            Timing::Now
        }
    }

    /// The callback that the call of this number registered is about to run.
    pub fn callback_begins(&mut self, number: u64) {
        let Some(registered) = self.callbacks.get_mut(&number) else { return };
        match std::mem::replace(&mut registered.evidence, Evidence::Nothing) {
            Evidence::Nothing => {}
            Evidence::Reached(point, progress) => self.reach(&point, progress),
            Evidence::Deleted(allocation, view) => self.view_deleted(allocation, view),
        }
    }

    /// That callback has returned, or will never run.
    pub fn callback_is_over(&mut self, number: u64) {
        self.callbacks.remove(&number);
    }
}
