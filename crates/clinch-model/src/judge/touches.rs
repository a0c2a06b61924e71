//! The program's own reads and writes of guarded memory, each of which goes to the rule that its guard stands for.

use super::access_in_flight::in_flight;
use super::commands::NewCommand;
use super::guards::{Cause, Guard};
use super::host::Host;
use super::loans::{Loan, Purpose};
use super::poll_as_sync::only_polled;
use super::unmapped_access::stale_read;
use super::use_after_unmap::after_unmap;
use super::use_while_mapped::write_through_read_mapping;
use super::usm::LIKELY_BYTES;
use super::watch::{Certainty, Touch};
use super::{Judge, host_bytes};
use crate::limits::MOST_DOUBTFUL_READS;
use crate::region::{Region, Span};
use crate::{Finding, Origin, Severity, Site};

const FOUND_BY_COMPARING: &str = "the write was found by comparing contents, so its place is not known";

const UNUSED_LOAD: &str = "that the program uses what is loaded here; a compiler may load a variable that it \
    then does not need, or more bytes than it needs";

/// A touch of guarded memory, and who made it.
pub struct Violation {
    pub span: Span,
    pub writes: bool,
    /// `None` for a write that only a comparison showed.
    pub by: Option<Origin>,
}

impl Violation {
    pub(super) fn verb(&self) -> &'static str {
        if self.writes { "writes" } else { "reads" }
    }

    /// Completes a finding whose earlier sites are in place.
    pub(super) fn conclude(&self, host: &dyn Host, finding: Finding) -> Finding {
        let finding = finding.bytes(host_bytes(&self.span));
        let (role, label) = if self.writes { ("written", "written here") } else { ("read", "read here") };
        match self.by {
            Some(by) => finding.site(by.site(role, label)),
            None => finding
                .site(Site { role: role.into(), number: host.call_without_stack().number, ..Site::default() })
                .note(FOUND_BY_COMPARING),
        }
    }
}

impl Judge {
    /// The program touches host memory.
    pub fn touched(&mut self, touch: &Touch, by: impl FnOnce() -> Origin) {
        let forbids = |guard: &Guard| {
            (touch.writes || guard.watch.reads) && guard.watch.region.first_in(&touch.span).is_some()
        };
        if let Certainty::Offered = touch.certainty {
            // The call must not fail on a protected page. Comparison will show whether it got that far.
            self.guards.iter_mut().filter(|guard| forbids(guard)).for_each(|guard| guard.watch.unprotect());
        }
        let counts = |guard: &Guard| {
            forbids(guard)
                && (!matches!(touch.certainty, Certainty::Offered)
                    || touch.is_certain_of(&guard.watch.region))
        };
        let Some(index) = self.guards.iter().rposition(counts) else { return };
        let by = by();
        if self.may_be_drivers(touch, &by) {
            return self.discard_guards(&touch.span);
        }
        let mut guard = self.guards.remove(index);
        guard.watch.unprotect();
        let is_certain = touch.is_certain_of(&guard.watch.region);
        if is_certain {
            self.doubtful_reads.retain(|(origin, _)| *origin != guard.origin);
            self.remove_guards(false, forbids);
            self.assign_watchpoints();
        }
        let span = guard.watch.region.first_in(&touch.span).unwrap_or_default();
        // Where the program may write, what it reads may be its own data.
        let may_be_own = match guard.cause {
            Cause::Polled { .. } | Cause::Released { .. } | Cause::Storage { .. } => !touch.writes,
            _ => false,
        };
        let is_new = is_certain || guard.doubtful_reads == 0;
        let finding = (is_new && !(may_be_own && guard.watch.has_changed(self.host)))
            .then(|| self.judge_violation(&guard, Violation { span, writes: touch.writes, by: Some(by) }))
            .flatten();
        if is_certain {
            return finding.into_iter().for_each(|finding| self.report(finding));
        }
        // What is a warning already is not worth one that rests on a guess as well.
        let errors = finding.filter(|finding| finding.severity == Severity::Error);
        self.doubtful_reads
            .extend(errors.map(|finding| (guard.origin, finding.resting_on(Some(UNUSED_LOAD)))));
        guard.doubtful_reads += 1;
        if guard.doubtful_reads < MOST_DOUBTFUL_READS {
            self.guards.insert(index, guard);
        } else {
            self.assign_watchpoints();
        }
    }

    /// Whether the driver may be doing a command's work here, on a thread that it shares with the program.
    pub(super) fn may_be_drivers(&self, touch: &Touch, by: &Origin) -> bool {
        let runs = |loan: &Loan| {
            !loan.is_complete
                && (loan.purpose.writes() || !touch.writes)
                && loan.region.first_in(&touch.span).is_some()
        };
        let is_mapped = || self.mappings_at(&touch.span.clone().into()).next().is_some();
        self.host.is_driver(by)
            || (self.host.may_be_kernel(by)
                && (self.loans.iter().any(runs)
                    || is_mapped()
                    || self.is_reached_indirectly(&touch.span.clone().into())))
    }

    /// Reports the doubtful reads of guards that have ended.
    pub(super) fn report_doubtful_reads(&mut self) {
        let is_over =
            |(origin, _): &mut (Origin, Finding)| self.guards.iter().all(|guard| guard.origin != *origin);
        for (_, finding) in self.doubtful_reads.extract_if(.., is_over).collect::<Vec<_>>() {
            self.report(finding);
        }
    }

    /// The contents of a guard have changed, and no method saw it happen.
    pub(super) fn changed_unseen(&mut self, guard: &Guard) {
        // A driver may write stale memory back whenever it likes.
        if !(matches!(guard.cause, Cause::Storage { .. }) && guard.watch.reads) {
            let violation = Violation { span: guard.watch.region.span(), writes: true, by: None };
            self.judge_violation(guard, violation).into_iter().for_each(|finding| self.report(finding));
        }
    }

    pub(super) fn judge_violation(&mut self, guard: &Guard, violation: Violation) -> Option<Finding> {
        let finding = match &guard.cause {
            Cause::Lent { purpose: purpose @ Purpose::Argument { is_sure: false, .. }, .. } => {
                Some(in_flight(guard.origin, *purpose, false, &violation).resting_on(Some(LIKELY_BYTES)))
            }
            Cause::Lent { blockers, purpose, .. } => Some(
                in_flight(guard.origin, *purpose, self.order.is_blocked(blockers), &violation)
                    .resting_on(self.atomics_guess()),
            ),
            Cause::Polled { .. } | Cause::Released { .. } if violation.writes => None,
            Cause::Polled { purpose, polled, .. } => Some(only_polled(guard.origin, *purpose, *polled)),
            Cause::ReadMapping { .. } => Some(write_through_read_mapping(guard.origin)),
            Cause::Unmapped { mapped, .. } => {
                Some(after_unmap(*mapped, guard.origin, &format!("the host {}", violation.verb())))
            }
            Cause::Storage { allocation } => self.unmapped_access(*allocation, &violation),
            Cause::Released { created, written } => Some(
                stale_read(
                    "the host reads an object's results after its release, without a map",
                    *created,
                    Some(*written),
                )
                .site(guard.origin.site("released", "this promises no write-back")),
            ),
        };
        let mut finding = finding?;
        if let Cause::ReadMapping { allocation }
        | Cause::Unmapped { allocation, .. }
        | Cause::Storage { allocation } = guard.cause
        {
            finding.object = self.allocations.get(&allocation).map(|allocation| allocation.describe());
        }
        Some(violation.conclude(self.host, finding))
    }

    /// A command is lent memory that may be guarded for another reason.
    pub(super) fn lent_while_guarded(&mut self, command: &mut NewCommand, region: Region, purpose: Purpose) {
        for guard in &mut self.guards {
            let Some(shared) = guard.watch.region.overlap(&region) else { continue };
            let finding = match guard.cause {
                Cause::Unmapped { mapped, .. } => after_unmap(mapped, guard.origin, "a command is lent"),
                Cause::Polled { stamp, purpose: earlier, polled }
                    if !purpose.writes()
                        && !command.point.follows(stamp)
                        && !guard.watch.has_changed(self.host) =>
                {
                    only_polled(guard.origin, earlier, polled)
                }
                Cause::Lent { stamp, purpose: Purpose::Mapping, ref blockers }
                    if !command.point.follows(stamp)
                        && !self.order.is_blocked(blockers)
                        && !self.order.is_blocked(command.point.blockers()) =>
                {
                    in_flight(
                        guard.origin,
                        Purpose::Mapping,
                        false,
                        &Violation { span: shared.clone(), writes: purpose.writes(), by: None },
                    )
                }
                _ => continue,
            };
            let finding = finding
                .site(command.origin.site("used", purpose.label(command.origin)))
                .bytes(host_bytes(&shared));
            command.findings.push((finding, None));
        }
        self.yield_region(&region, purpose.writes());
    }
}
