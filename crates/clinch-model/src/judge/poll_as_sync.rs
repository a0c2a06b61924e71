//! The rule `poll-as-sync`: a result is used after the program has only asked for the status of its command.

use clinch_sys::{CL_QUEUED, CL_RUNNING};

use super::Judge;
use super::loans::Purpose;
use super::missing_flush::{unflushed_dependency, unflushed_poll};
use crate::limits::POLLS_OF_A_LOOP;
use crate::order::Progress;
use crate::{Finding, Origin, Rule, Severity};

/// What to tell a program that asked for the status of a command.
#[derive(PartialEq, Eq)]
pub enum PollAnswer {
    /// What the driver said.
    Truth,
    /// That it is still queued, as a driver that waits for a flush would say.
    Queued,
}

impl Judge {
    /// The program asked for an event's status, and the driver said `status`.
    pub fn polled(&mut self, address: usize, status: i32) -> PollAnswer {
        let Some((event, enqueued)) = self.event(address) else { return PollAnswer::Truth };
        let (point, host) = (event.point.clone(), self.host);
        let own = point.stamp().filter(|&stamp| self.flushes.is_unflushed(&self.order, stamp));
        let link = self.flushes.blocking(&self.order, &point);
        if let Some(unflushed) = own.or(link.map(|link| link.producer.0)).filter(|_| status >= 0) {
            let finding = |severity| match link.filter(|_| own.is_none()) {
                Some(link) => unflushed_dependency(link, host.call(), severity),
                None => unflushed_poll(enqueued, host.call(), severity),
            };
            match self.count_idle_poll(address) {
                ..POLLS_OF_A_LOOP => return PollAnswer::Queued,
                POLLS_OF_A_LOOP => self.missing_flush(unflushed, finding(Severity::Warning)),
                _ if status == CL_QUEUED => self.polls_without_progress(|_| finding(Severity::Error)),
                _ => {}
            }
        } else if status > 0 && self.order.is_blocked(point.blockers()) {
            self.polls_without_progress(|judge| {
                judge.never_set(point.blockers(), host.call(), Severity::Warning)
            });
        }
        if status == CL_RUNNING {
            self.reach(&point.predecessors(), Progress::Polled);
        } else if status <= 0 {
            self.stop_polling();
            // A command that failed has no result to make visible.
            self.reach(&point, if status == 0 { Progress::Polled } else { Progress::Finished });
        }
        PollAnswer::Truth
    }

    /// The driver gave the program a time of this event's command.
    pub fn timed(&mut self, address: usize) {
        self.recovered(address, None);
        if let Some(point) = self.event(address).map(|(event, _)| event.point.clone()) {
            self.reach(&point, Progress::Polled);
        }
    }
}

pub(super) fn only_polled(lent: Origin, purpose: Purpose, polled: Origin) -> Finding {
    Finding::new(Rule::PollAsSync, Severity::Warning, "a result is used after its event was only polled")
        .site(lent.site("lent", purpose.label(lent)))
        .site(polled.site("polled", "this only asks for the status"))
        .why("`clGetEventInfo` is no synchronisation point, so the result need not be visible yet")
        .fix("call `clWaitForEvents` once the poll succeeds; it returns at once")
}
