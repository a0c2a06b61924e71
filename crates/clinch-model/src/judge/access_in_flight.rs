//! The rules `host-write-in-flight` and `host-read-in-flight`: the host touches memory that it has lent.

use super::Judge;
use super::guards::Cause;
use super::loans::{NOT_WAITED, Purpose};
use super::touches::Violation;
use super::watch::Touch;
use crate::order::UserEvent;
use crate::region::Region;
use crate::{Finding, Origin, Rule, Severity};

pub(super) fn in_flight(lent: Origin, purpose: Purpose, held: bool, violation: &Violation) -> Finding {
    let rule = if violation.writes { Rule::HostWriteInFlight } else { Rule::HostReadInFlight };
    let what = match purpose {
        Purpose::Source => "the source of a pending transfer",
        Purpose::Mapping => "a mapping that is not ready",
        Purpose::Argument { .. } => "memory that a pending kernel uses",
        _ => "the destination of a pending transfer",
    };
    let severity = if held && purpose == Purpose::Source { Severity::Warning } else { Severity::Error };
    let fix = match purpose {
        Purpose::Argument { .. } => "wait for the kernel first, with `clWaitForEvents` or `clFinish`",
        _ => "wait for the command first, with `clWaitForEvents` or `clFinish`, or make the call blocking",
    };
    let finding = Finding::new(rule, severity, format!("the host {} {what}", violation.verb()))
        .site(lent.site("lent", purpose.label(lent)))
        .fix(fix);
    finding.why(if held {
        "the command waits for a user event, but the memory is the driver's from the moment of the call"
    } else {
        NOT_WAITED
    })
}

impl Judge {
    /// A user event is about to be set. What was written before that is less grave than what is written after.
    pub(super) fn verify_before_setting(&mut self, user_event: UserEvent) {
        for index in 0..self.guards.len() {
            let guard = &mut self.guards[index];
            if let Cause::Lent { blockers, purpose, .. } = &guard.cause
                && blockers.include(user_event)
                && guard.watch.has_changed(self.host)
            {
                let violation = Violation { span: guard.watch.region.span(), writes: true, by: None };
                let finding =
                    violation.conclude(self.host, in_flight(guard.origin, *purpose, true, &violation));
                guard.watch.remember_again(self.host);
                self.report(finding);
            }
        }
    }

    /// The current call copies these host bytes before it returns.
    pub fn read_by_call(&mut self, region: Region) {
        let host = self.host;
        if let Some(span) = self.guards.iter().find_map(|guard| guard.watch.region.overlap(&region)) {
            self.touched(&Touch::exact(span, false), || host.call());
        }
    }

    /// The guess that a verdict on the host's use of lent memory rests on, if any.
    pub(super) fn atomics_guess(&self) -> Option<&'static str> {
        self.has_atomics.then_some("that no kernel has told the host of its progress through SVM atomics")
    }
}
