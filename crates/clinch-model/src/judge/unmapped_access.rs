//! The rule `host-ptr-unmapped-access`: the host touches the storage of an object without mapping it.

use super::Judge;
use super::allocations::{AllocationId, Sharing, Storage};
use super::device_race::ASSUMED_WRITE;
use super::guards::{Cause, Guard};
use super::loans::{NOT_WAITED, Purpose, WRAPPED};
use super::objects::one;
use super::touches::Violation;
use super::watch::Coverage;
use crate::command::UsmKind;
use crate::history::Effect;
use crate::limits::MOST_GUARDED_PARTS;
use crate::order::Progress;
use crate::region::{Region, Spans};
use crate::{Finding, Origin, Rule, Severity};

pub const MAP_FIRST: &str =
    "map the object, and use the memory only between the map's completion and the unmap";

impl Judge {
    /// Guards the parts of an allocation's own memory that are not mapped. Only stale parts must not be read.
    pub(super) fn guard_storage(&mut self, id: AllocationId) {
        self.remove_guards(
            true,
            |guard| matches!(guard.cause, Cause::Storage { allocation } if allocation == id),
        );
        let Some(allocation) =
            self.allocations.get(&id).filter(|allocation| allocation.views > 0 && self.opaque.is_empty())
        else {
            return;
        };
        let Some(storage) = allocation.storage.as_ref().filter(|storage| !storage.aliased) else { return };
        let whole = storage.region.span();
        let lent = self.loans.iter().filter(|loan| loan.allocation.is_none()).map(|loan| loan.region.span());
        let excused: Vec<_> =
            allocation.mappings.iter().map(|mapping| mapping.host.span()).chain(lent).collect();
        let (mut stale, mut fresh) = match storage.sharing {
            Sharing::CoarseSvm | Sharing::Usm { kind: UsmKind::Device, on_cpu: true }
                if allocation.mappings.is_empty() =>
            {
                (Spans::from(whole), Spans::default())
            }
            Sharing::HostPtr if storage.region.len() == whole.len() => {
                (storage.stale.clone(), Spans::from(whole))
            }
            _ => return,
        };
        stale.as_slice().iter().chain(&excused).for_each(|span| fresh.remove(span));
        excused.iter().for_each(|span| stale.remove(span));
        let origin = allocation.created;
        for (parts, reads) in [(fresh, false), (stale, true)] {
            for part in parts.as_slice().iter().take(MOST_GUARDED_PARTS) {
                self.guard_region(
                    Cause::Storage { allocation: id },
                    origin,
                    part.clone().into(),
                    reads,
                    true,
                );
            }
        }
        self.assign_watchpoints();
    }

    /// Releasing an allocation promises no write-back, so a read of its results straight afterwards is a mistake.
    pub(super) fn guard_released(&mut self, id: AllocationId) {
        let Some(allocation) = self.allocations.get(&id) else { return };
        let Some(storage) =
            allocation.storage.as_ref().filter(|it| it.sharing == Sharing::HostPtr && !it.aliased)
        else {
            return;
        };
        let (Some(written), Some(stale)) = (storage.staled_by, storage.stale.as_slice().first()) else {
            return;
        };
        let (cause, region) =
            (Cause::Released { created: allocation.created, written }, Region::from(stale.clone()));
        let idle =
            self.opaque.is_empty() && self.loans.iter().all(|loan| loan.region.overlap(&region).is_none());
        if storage.unfetched && idle && self.sampling.is_due(self.host.call().stack, self.host.age()) {
            let host = self.host;
            self.add_guard(cause, host.call(), region, true, true).remember(host, Coverage::CLOSE);
            self.assign_watchpoints();
        }
    }

    /// Ends the protection of `CL_MEM_USE_HOST_PTR` memory whose commands are over. `false` if there is none.
    pub(super) fn relax_idle_storage(&mut self) -> bool {
        let is_idle = |&index: &usize| {
            let Guard { cause, watch, .. } = &self.guards[index];
            watch.strict && !self.is_strict(cause, &watch.region, watch.reads)
        };
        let idle: Vec<_> = (0..self.guards.len()).filter(is_idle).collect();
        for &index in &idle {
            self.guards[index].watch.strict = false;
            self.guards[index].watch.unprotect();
        }
        !idle.is_empty()
    }

    /// A write to an allocation's memory is graver while a command uses it, so it must be found before that ends.
    pub(super) fn verify_storage_in_flight(&mut self) {
        let ending = self.loans.iter().filter(|loan| self.order.progress(loan.stamp) != Progress::Pending);
        let ending: Vec<_> = ending.filter_map(|loan| Some(loan.allocation.as_ref()?.id)).collect();
        let mut changed = |guard: &mut Guard| {
            let fresh = matches!(guard.cause, Cause::Storage { allocation } if ending.contains(&allocation))
                && !guard.watch.reads;
            fresh && guard.watch.has_changed(self.host)
        };
        for guard in self.guards.extract_if(.., &mut changed).collect::<Vec<_>>() {
            self.changed_unseen(&guard);
            self.assign_watchpoints();
        }
    }

    /// Whether a transfer is between a `CL_MEM_USE_HOST_PTR` object and its own memory, which brings them in step.
    pub(super) fn synchronises(&mut self, id: AllocationId, offsets: Region, host: Region) -> bool {
        let storage = self.allocations.get_mut(&id).and_then(|allocation| allocation.storage.as_mut());
        let start = host.span().start.wrapping_sub(offsets.span().start);
        let own = |storage: &&mut Storage| storage.region.span().start == start;
        let Some(storage) = storage.filter(own).filter(|it| it.sharing == Sharing::HostPtr) else {
            return false;
        };
        storage.stale.remove(&host.span());
        self.drop_guards_of(id);
        self.allocations
            .entry(id)
            .and_modify(|allocation| allocation.storage.iter_mut().for_each(|it| it.dirty = None));
        true
    }

    pub(super) fn unmapped_access(&mut self, id: AllocationId, violation: &Violation) -> Option<Finding> {
        let allocation = self.allocations.get_mut(&id)?;
        let object = allocation.describe();
        let storage = allocation.storage.as_mut()?;
        if let Sharing::Usm { .. } = storage.sharing {
            return Some(device_memory_touched(allocation.created, violation));
        }
        let is_svm = storage.sharing == Sharing::CoarseSvm;
        let what = if is_svm {
            "coarse-grained SVM".to_owned()
        } else {
            format!("the memory behind {}", one(allocation.noun))
        };
        let created = allocation.created.site("created", if is_svm { "allocated here" } else { WRAPPED });
        let users = self.loans.iter().filter(|loan| {
            loan.allocation.as_ref().is_some_and(|storage| storage.id == id)
                && loan.region.first_in(&violation.span).is_some()
                && (violation.writes || loan.purpose.writes())
                // After a comparison, the loans that have only just ended count too.
                && (violation.by.is_none() || self.order.progress(loan.stamp) == Progress::Pending)
        });
        if let Some(loan) = users.max_by_key(|loan| loan.purpose == Purpose::Storage(Effect::Write)) {
            let sure = violation.writes || is_svm || loan.purpose == Purpose::Storage(Effect::Write);
            let message = format!("the host {} {what} while a pending command uses it", violation.verb());
            let severity = if sure { Severity::Error } else { Severity::Warning };
            let mut finding = Finding::new(Rule::HostPtrUnmappedAccess, severity, message)
                .site(created)
                .site(loan.origin.site("lent", loan.purpose.label(loan.origin)))
                .why(NOT_WAITED)
                .fix(MAP_FIRST);
            finding.notes.extend((!sure).then(|| ASSUMED_WRITE.to_owned()));
            return Some(finding);
        }
        let message = format!("the host {} {what} without a map", violation.verb());
        if !is_svm && !violation.writes {
            return Some(stale_read(&message, allocation.created, storage.staled_by));
        }
        let finding = Finding::new(Rule::HostPtrUnmappedAccess, Severity::Warning, message)
            .site(created)
            .why("the device may work on its own copy, which only a map or an unmap brings in step with the host's")
            .fix(MAP_FIRST);
        if is_svm {
            return Some(finding);
        }
        // It is in order if the program goes on to write the object from this very memory, or never uses it again.
        storage.stale = Default::default();
        storage.dirty = Some(Box::new(violation.conclude(self.host, finding.object(object))));
        None
    }
}

pub(super) fn stale_read(message: &str, created: Origin, written: Option<(Origin, Effect)>) -> Finding {
    let mut finding = Finding::new(Rule::HostPtrUnmappedAccess, Severity::Warning, message)
        .site(created.site("created", WRAPPED))
        .why("the device may work on its own copy, and `clFinish` does not bring that back")
        .fix(MAP_FIRST);
    if let Some((origin, effect)) = written {
        finding = finding.site(origin.site("changed", "this changes the object on the device"));
        finding.notes.extend((effect == Effect::MayWrite).then(|| ASSUMED_WRITE.to_owned()));
    }
    finding
}

fn device_memory_touched(allocated: Origin, violation: &Violation) -> Finding {
    Finding::new(
        Rule::HostPtrUnmappedAccess,
        Severity::Error,
        format!("the host {} device USM", violation.verb()),
    )
    .site(allocated.site("created", "allocated here"))
    .why("only its device can reach a device allocation; that the host can too is peculiar to CPU devices")
    .fix("copy the bytes with `clEnqueueMemcpyINTEL`, or allocate them with `clSharedMemAllocINTEL`")
}
