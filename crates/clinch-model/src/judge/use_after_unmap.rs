//! The rule `use-after-unmap`: a mapped pointer is used after its unmap.

use super::Judge;
use super::allocations::AllocationId;
use super::commands::NewCommand;
use super::guards::Cause;
use crate::order::Progress;
use crate::region::{Span, intersect};
use crate::{Finding, Origin, Rule, Severity};

impl Judge {
    /// A driver for another device may reuse an unmapped block for anything, so only a CPU's pages are protected.
    pub(super) fn guard_unmapped(&mut self, id: AllocationId, command: &NewCommand, is_complete: bool) {
        let Some(allocation) = self.allocations.get(&id) else { return };
        let over = |stamp| command.point.follows(stamp) || self.order.progress(stamp) != Progress::Pending;
        let idle = is_complete && allocation.history.accesses().all(|access| over(access.stamp));
        for guard in &mut self.guards {
            if let Cause::Unmapped { allocation, on_cpu, .. } = guard.cause
                && allocation == id
            {
                (guard.watch.closely, guard.watch.strict) = (true, true);
                if idle
                    && on_cpu
                    && self
                        .loans
                        .iter()
                        .all(|loan| loan.is_complete || loan.region.overlap(&guard.watch.region).is_none())
                {
                    guard.watch.protect(self.host);
                }
            }
        }
    }

    /// These addresses are mapped again.
    pub(super) fn discard_unmapped(&mut self, span: &Span) {
        self.remove_guards(false, |guard| {
            matches!(guard.cause, Cause::Unmapped { .. } | Cause::Storage { .. })
                && intersect(&guard.watch.region.span(), span).is_some()
        });
    }
}

pub(super) fn after_unmap(mapped: Origin, unmapped: Origin, verb: &str) -> Finding {
    Finding::new(Rule::UseAfterUnmap, Severity::Error, format!("{verb} mapped memory after its unmap"))
        .site(mapped.site("mapped", "mapped here"))
        .site(unmapped.site("unmapped", "the pointer is the driver's again from this call on"))
        .fix("unmap after the last use, or copy the data out first")
}
