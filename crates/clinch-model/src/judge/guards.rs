//! Guards: host memory that the program must leave alone, and why.

use super::Judge;
use super::allocations::{AllocationId, Sharing};
use super::commands::{Completion, NewCommand};
use super::loans::Purpose;
use super::watch::{Coverage, Watch};
use crate::Origin;
use crate::history::{Access, Effect};
use crate::limits::{MOST_GUARDS, RECENT_LOANS};
use crate::order::{Progress, Stamp, UserEvents};
use crate::region::Region;

pub const SAMPLED_READS: &str =
    "early reads on the later turns of a hot loop, of which only a sample is watched";

const RUNNING_READS: &str = "early reads from the middle of a result whose command could not be completed at once, as \
    behind a user event, unless they come soon after an OpenCL call";

const TOO_MANY: &str = "too many ranges of host memory are in use at once, and only some are watched";

/// Why memory is guarded.
#[derive(Clone)]
pub enum Cause {
    /// A pending command has it on loan.
    Lent { stamp: Stamp, blockers: UserEvents, purpose: Purpose },
    /// It holds the result of a command that was polled, but not waited for.
    Polled { stamp: Stamp, purpose: Purpose, polled: Origin },
    /// It is mapped, but only for reading.
    ReadMapping { allocation: AllocationId },
    /// It was mapped, and has been unmapped.
    Unmapped { allocation: AllocationId, mapped: Origin, on_cpu: bool },
    /// It is an allocation's own memory, and not mapped.
    Storage { allocation: AllocationId },
    /// It was a released allocation's own memory, and no map ever fetched the results.
    Released { created: Origin, written: (Origin, Effect) },
}

impl Cause {
    pub(super) fn allocation(&self) -> Option<AllocationId> {
        match *self {
            Cause::ReadMapping { allocation }
            | Cause::Unmapped { allocation, .. }
            | Cause::Storage { allocation } => Some(allocation),
            _ => None,
        }
    }
}

pub struct Guard {
    pub cause: Cause,
    /// The call that began it.
    pub origin: Origin,
    pub watch: Watch,
    /// How many reads it has seen that may not be the program's.
    pub doubtful_reads: u32,
}

impl Judge {
    pub(super) fn add_guard(
        &mut self,
        cause: Cause,
        origin: Origin,
        region: Region,
        reads: bool,
        closely: bool,
    ) -> &mut Watch {
        if self.guards.len() >= MOST_GUARDS {
            let oldest = self.guards[0].origin;
            self.remove_guards(true, |guard| guard.origin == oldest);
            self.unchecked(TOO_MANY, None);
        }
        if let Some(allocation) = cause.allocation().and_then(|id| self.allocations.get_mut(&id)) {
            allocation.guarded = true;
        }
        self.occupied.add(region.span());
        let mut watch = Watch::new(self.host, region, reads, closely);
        watch.is_drivers = cause.allocation().is_some();
        self.guards.push(Guard { cause, origin, watch, doubtful_reads: 0 });
        &mut self.guards.last_mut().expect("one was just added").watch
    }

    /// Guards what a command leaves behind, now that the driver has it.
    pub fn leave_guards(&mut self, command: &NewCommand, completion: Completion) {
        self.sampling.must_not_wait |= completion == Completion::TimedOut;
        if !command.leaves_guards
            || !self.opaque.is_empty()
            || self.order_is_unknown
            || self.sampling.has_stopped
        {
            return;
        }
        // To drop one pending transfer's guard for another's would gain nothing.
        if !command.closely
            && self.guards.len() >= MOST_GUARDS
            && matches!(self.guards[0].cause, Cause::Lent { .. })
        {
            return self.unchecked(TOO_MANY, None);
        }
        let (began, is_complete) = (command.closely.then(|| self.host.age()), completion == Completion::Yes);
        if is_complete {
            self.completed_early = command.point.clone();
            self.loans.iter_mut().for_each(|loan| loan.is_complete |= command.point.follows(loan.stamp));
        }
        let own = self.loans.iter().rev().take(RECENT_LOANS).filter(|loan| {
            loan.stamp == command.stamp
                && loan.allocation.is_none()
                && !matches!(loan.purpose, Purpose::Storage(_))
        });
        for (region, purpose, before) in
            own.map(|loan| (loan.region, loan.purpose, loan.before)).collect::<Vec<_>>()
        {
            if let Purpose::Argument { effect, is_sure } = purpose {
                self.guard_argument(command, region, (effect, is_sure), before, is_complete);
            } else if self.order.progress(command.stamp) == Progress::Pending {
                let cause =
                    Cause::Lent { stamp: command.stamp, blockers: command.point.blockers().clone(), purpose };
                self.guard_region(cause, command.origin, region, purpose.writes(), command.closely);
                if purpose.writes() && !command.closely {
                    self.unchecked(SAMPLED_READS, Some(command.origin));
                } else if purpose.writes() && !is_complete {
                    self.unchecked(RUNNING_READS, Some(command.origin));
                }
            }
        }
        for &id in &command.allocations {
            if command.blocking {
                self.guard_read_mapping(id, command.stamp, command.closely);
            }
            if command.closely {
                self.guard_storage(id);
                self.guard_unmapped(id, command, is_complete);
            } else if self
                .allocations
                .get(&id)
                .is_some_and(|it| it.sharing().is_some_and(|it| !it.is_open()) && it.mappings.is_empty())
            {
                self.unchecked(SAMPLED_READS, Some(command.origin));
            }
        }
        if let Some(began) = began {
            self.assign_watchpoints();
            let age = self.host.age();
            self.sampling.charge(age - began + command.waited, age);
        }
    }

    /// Whether a command is known to have really completed, even if the program has not waited for it.
    pub(super) fn has_completed(&self, stamp: Stamp) -> bool {
        self.completed_early.follows(stamp) || self.order.progress(stamp) != Progress::Pending
    }

    /// Whether no correct program reads these bytes, if `reads`, or writes them.
    pub(super) fn is_strict(&self, cause: &Cause, region: &Region, reads: bool) -> bool {
        match *cause {
            Cause::Lent { purpose: Purpose::Argument { is_sure, .. }, .. } => is_sure,
            Cause::Lent { .. } | Cause::Unmapped { .. } => true,
            Cause::Polled { .. } | Cause::ReadMapping { .. } | Cause::Released { .. } => false,
            Cause::Storage { allocation }
                if self
                    .allocations
                    .get(&allocation)
                    .and_then(|it| it.sharing())
                    .is_some_and(Sharing::is_closed) =>
            {
                true
            }
            // The host may fill the memory of an idle object, by a system call too, before it writes that to the device.
            Cause::Storage { allocation } => {
                reads
                    && self.loans.iter().any(|loan| {
                        loan.purpose == Purpose::Storage(Effect::Write)
                            && loan.allocation.as_ref().is_some_and(|storage| storage.id == allocation)
                            && loan.region.first_in(&region.span()) == Some(region.span())
                            && self.order.progress(loan.stamp) == Progress::Pending
                    })
            }
        }
    }

    /// A driver moves ordinary memory no faster than it is hashed, but pinned memory much faster.
    pub(super) fn coverage(
        &mut self,
        cause: &Cause,
        origin: Origin,
        region: &Region,
        closely: bool,
    ) -> Coverage {
        let sampled = if closely { Coverage::CLOSE } else { Coverage::ROUTINE };
        if !matches!(cause, Cause::Lent { purpose: Purpose::Source, .. }) || region.len() <= sampled.0 {
            return sampled;
        }
        if self.mappings_at(region).next().is_none() && self.allocation_at(region.span().start).is_none() {
            return Coverage::WHOLE;
        }
        if !closely {
            let message = "early writes to mapped memory on the later turns of a hot loop, which is compared only in part";
            self.unchecked(message, Some(origin));
        }
        sampled
    }

    /// Adds a guard, with whichever methods the commands that are really still running allow.
    pub(super) fn guard_region(
        &mut self,
        cause: Cause,
        origin: Origin,
        region: Region,
        reads: bool,
        closely: bool,
    ) {
        let running =
            || self.loans.iter().filter(|loan| !loan.is_complete && loan.region.overlap(&region).is_some());
        let is_forgotten = self.forgotten_loans.iter().any(|(_, span)| region.first_in(span).is_some());
        let in_flux = is_forgotten
            || self.is_reached_indirectly(&region)
            || running().any(|loan| loan.purpose.writes());
        let in_use = in_flux || running().next().is_some();
        let sharing = cause.allocation().and_then(|id| self.allocations.get(&id)?.sharing());
        let is_foreign = self.sharing_at(region.span().start).is_some_and(Sharing::has_foreign_pages);
        // Unmapped SVM need not be readable at all.
        let is_closed = matches!(cause, Cause::Storage { .. }) && sharing.is_some_and(Sharing::is_closed);
        let (strict, coverage) =
            (self.is_strict(&cause, &region, reads), self.coverage(&cause, origin, &region, closely));
        // A command that reads a mapped object may be reading the bytes of the mapping.
        let mapped =
            self.mappings_at(&region).filter_map(|(id, mapping)| Some((self.allocations.get(&id)?, mapping)));
        let (mut is_drivers, mut in_use) = (self.allocation_at(region.span().start).is_some(), in_use);
        for (allocation, mapping) in mapped {
            let is_other =
                |access: &Access| access.stamp != mapping.stamp && !self.has_completed(access.stamp);
            (is_drivers, in_use) = (true, in_use || allocation.history.accesses().any(is_other));
        }
        let host = self.host;
        let watch = self.add_guard(cause, origin, region, reads, closely);
        watch.is_drivers |= is_drivers;
        watch.strict = strict;
        if !is_closed && !is_foreign && !in_flux {
            watch.remember(host, coverage);
        }
        if strict && closely && !in_use && !is_foreign && !host.stack().contains(&region.span().start) {
            watch.protect(host);
        }
    }
}
