//! How guards end: their command finishes, their memory goes away, or the driver needs it again.

use super::Judge;
use super::allocations::AllocationId;
use super::guards::{Cause, Guard};
use super::loans::Purpose;
use super::watch::Watch;
use crate::order::Progress;
use crate::region::{Region, Span};

impl Judge {
    /// Removes the guards that `which` picks. If `verify`, a change of their contents is a write of the host.
    pub(super) fn remove_guards(&mut self, verify: bool, which: impl Fn(&Guard) -> bool) {
        if !self.guards.iter().any(&which) {
            return;
        }
        let mut gone: Vec<_> = self.guards.extract_if(.., |guard| which(guard)).collect();
        if gone.iter().any(|guard| guard.watch.closely) {
            self.assign_watchpoints();
        }
        gone.iter_mut().for_each(|guard| guard.watch.unprotect());
        for mut guard in gone {
            if verify && guard.watch.has_changed(self.host) {
                self.changed_unseen(&guard);
            }
        }
    }

    /// Ends the guards of these bytes, and reports changes.
    pub fn drop_guards(&mut self, span: &Span) {
        self.remove_guards(true, |guard| guard.watch.region.first_in(span).is_some());
    }

    pub(super) fn drop_guards_of(&mut self, id: AllocationId) {
        self.remove_guards(true, |guard| guard.cause.allocation() == Some(id));
    }

    pub(super) fn drop_all_guards(&mut self) {
        self.remove_guards(true, |_| true);
    }

    /// From now on no memory is watched.
    pub fn stop_guarding(&mut self) {
        self.sampling.has_stopped = true;
        self.drop_all_guards();
        self.report_doubtful_reads();
    }

    /// Ends the guards of these bytes without looking for changes, because the driver may have made some.
    pub fn discard_guards(&mut self, span: &Span) {
        self.remove_guards(false, |guard| guard.watch.region.first_in(span).is_some());
    }

    pub(super) fn discard_guards_of(&mut self, id: AllocationId) {
        self.remove_guards(false, |guard| guard.cause.allocation() == Some(id));
    }

    /// The driver is about to use these bytes for a command.
    pub(super) fn yield_region(&mut self, region: &Region, writes: bool) {
        let overlaps = |guard: &Guard| guard.watch.region.overlap(region).is_some();
        self.remove_guards(true, |guard| writes && overlaps(guard));
        self.guards.iter_mut().filter(|guard| overlaps(guard)).for_each(|guard| guard.watch.unprotect());
    }

    /// The driver is about to use an allocation. Gives whether a guard about it is left.
    pub(super) fn yield_allocation(&mut self, id: AllocationId) -> bool {
        self.remove_guards(
            true,
            |guard| matches!(guard.cause, Cause::Storage { allocation } if allocation == id),
        );
        let guards = self.guards.iter_mut().filter(|guard| guard.cause.allocation() == Some(id));
        let guarded = guards.map(|guard| guard.watch.unprotect()).count() > 0;
        self.allocations.entry(id).and_modify(|allocation| allocation.guarded = guarded);
        guarded
    }

    /// The driver is about to use an allocation that is mapped, whose mappings may be its very bytes.
    pub(super) fn yield_mappings(&mut self, id: AllocationId, writes: bool) {
        let mappings = self.allocations.get(&id).into_iter().flat_map(|allocation| &allocation.mappings);
        for region in mappings.map(|mapping| mapping.host).collect::<Vec<_>>() {
            self.yield_region(&region, writes);
        }
    }

    /// Ends the guards of commands that have finished. A polled result stays guarded against reads.
    pub(super) fn end_guards(&mut self) {
        let is_over = |guard: &Guard| match guard.cause {
            Cause::Lent { stamp, .. } => self.order.progress(stamp) != Progress::Pending,
            Cause::Polled { stamp, .. } => self.order.progress(stamp) == Progress::Finished,
            _ => false,
        };
        let gone: Vec<_> = self.guards.extract_if(.., |guard| is_over(guard)).collect();
        if gone.iter().any(|guard| guard.watch.closely) {
            self.assign_watchpoints();
        }
        if !gone.is_empty() {
            self.loans
                .iter_mut()
                .for_each(|loan| loan.is_complete |= self.order.progress(loan.stamp) != Progress::Pending);
        }
        let mut added = false;
        for mut guard in gone {
            let Cause::Lent { stamp, purpose, .. } = guard.cause else { continue };
            if guard.watch.has_changed(self.host) {
                self.changed_unseen(&guard);
                continue;
            }
            if !self.host.sees_frees()
                && purpose != Purpose::Mapping
                && self.host.is_unmapped(&guard.watch.region.span())
            {
                self.lost_unseen(stamp, &guard.watch.region.span());
                continue;
            }
            let Guard { origin, watch: Watch { region, closely, .. }, .. } = guard;
            if purpose.writes() && self.order.progress(stamp) == Progress::Polled {
                self.guard_region(
                    Cause::Polled { stamp, purpose, polled: self.host.call() },
                    origin,
                    region,
                    true,
                    closely,
                );
                added |= closely;
                if closely {
                    self.sampling.renew_window(self.host.call().stack);
                }
            } else if purpose == Purpose::Mapping {
                let mapped = self
                    .allocations
                    .iter()
                    .find(|(_, allocation)| allocation.mappings.iter().any(|it| it.stamp == stamp));
                mapped
                    .map(|(&id, _)| id)
                    .into_iter()
                    .for_each(|id| self.guard_read_mapping(id, stamp, closely));
                added |= closely;
            }
        }
        if self.relax_idle_storage() || added {
            self.assign_watchpoints();
        }
        self.verify_storage_in_flight();
    }
}
