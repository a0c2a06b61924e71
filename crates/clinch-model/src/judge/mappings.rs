//! Maps and unmaps.

use super::Judge;
use super::allocations::{AllocationId, Memory, Sharing};
use super::commands::NewCommand;
use super::guards::Cause;
use super::loans::Purpose;
use super::uses::Use;
use crate::Origin;
use crate::command::{MapIntent, Target};
use crate::history::{AccessKind, Effect};
use crate::order::{Stamp, UserEvents};
use crate::region::{Region, Span};
use crate::undecided::Side;

/// A map that has no unmap yet.
#[derive(Clone)]
pub struct Mapping {
    pub stamp: Stamp,
    pub blockers: UserEvents,
    pub origin: Origin,
    pub view: u64,
    /// All offsets of that view: one mapped byte makes the whole object mapped.
    pub extent: Span,
    pub offsets: Region,
    pub host: Region,
    pub writes: bool,
}

impl Mapping {
    pub(super) fn side(&self) -> Side {
        Side { stamp: self.stamp, blockers: self.blockers.clone(), still_mapped: true }
    }

    pub(super) fn label(&self) -> &'static str {
        if self.writes { "mapped for writing here" } else { "mapped for reading here" }
    }
}

impl Judge {
    pub(super) fn begin_map(&mut self, command: &mut NewCommand, target: Target, intent: MapIntent) {
        let Some((memory, region)) = self.resolve(target) else { return };
        self.mapped_twice(command, memory.allocation, &region, intent);
        command.leaves_guards = true;
        if intent == MapIntent::Overwrite {
            self.drop_guards_of(memory.allocation);
            let storage = self
                .allocations
                .get_mut(&memory.allocation)
                .and_then(|allocation| allocation.storage.as_mut());
            storage.into_iter().for_each(|storage| storage.dirty = None);
        }
        let effect = if intent == MapIntent::Read { Effect::Read } else { Effect::Write };
        self.use_allocation(
            command,
            Use { memory, region, effect, kind: AccessKind::Map, stales: false, likely: None },
        );
    }

    /// The driver has said where the mapping is.
    pub(super) fn finish_map(
        &mut self,
        command: &mut NewCommand,
        target: Target,
        intent: MapIntent,
        at: Target,
    ) {
        let Some(host) = self.host_region(at) else { return };
        self.discard_unmapped(&host.span());
        let Some((Memory { id: view, allocation: id, extent, .. }, offsets)) = self.resolve(target) else {
            return;
        };
        self.mapped.insert(id);
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        let (NewCommand { stamp, origin, .. }, blockers) = (&*command, command.point.blockers().clone());
        let shares_bytes = allocation.mappings.iter().any(|other| other.host.overlap(&host).is_some());
        let writes = intent != MapIntent::Read;
        allocation.mappings.push(Mapping {
            stamp: *stamp,
            blockers,
            origin: *origin,
            view,
            extent,
            offsets,
            host,
            writes,
        });
        if allocation.is_open() {
            return;
        }
        if writes {
            self.discard_guards(&host.span());
        } else if shares_bytes {
            // The program may wait for either map and then read, so neither pointer can be forbidden.
            self.remove_guards(false, |guard| {
                matches!(guard.cause, Cause::Lent { purpose: Purpose::Mapping, .. })
                    && guard.watch.region.overlap(&host).is_some()
            });
        }
        // Bytes that another mapping has made ready stay ready.
        if !command.blocking && !shares_bytes {
            self.add_loan(command, host, Purpose::Mapping, None);
        }
    }

    /// The mappings that have some of these bytes.
    pub(super) fn mappings_at(&self, region: &Region) -> impl Iterator<Item = (AllocationId, &Mapping)> {
        let allocations = self.mapped.iter().filter_map(|id| Some((*id, self.allocations.get(id)?)));
        let all = allocations
            .flat_map(|(id, allocation)| allocation.mappings.iter().map(move |mapping| (id, mapping)));
        all.filter(|(_, mapping)| mapping.host.overlap(region).is_some())
    }

    pub(super) fn find_mapping(&self, object: Option<usize>, pointer: usize) -> Option<(Memory, usize)> {
        let memory = match object {
            Some(address) => self.memory(address)?,
            None => self.allocation_at(pointer)?.0,
        };
        let mappings = &self.allocations.get(&memory.allocation)?.mappings;
        let index = mappings.iter().position(|it| it.view == memory.id && it.host.span().start == pointer)?;
        Some((memory.clone(), index))
    }

    pub(super) fn begin_unmap(&mut self, command: &mut NewCommand, object: Option<usize>, pointer: usize) {
        let Some((memory, index)) = self.find_mapping(object, pointer) else {
            return self.unmapped_without_map(command, object, pointer);
        };
        let allocation = &self.allocations[&memory.allocation];
        let mapping = allocation.mappings[index].clone();
        let shared =
            allocation.mappings.iter().filter(|other| other.host.overlap(&mapping.host).is_some()).count()
                > 1;
        let (id, sharing) = (memory.allocation, allocation.sharing());
        if !sharing.is_some_and(Sharing::is_open) && !shared {
            self.taken_away_by(
                command,
                &mapping.host,
                "may be unmapped",
                "this unmaps it, and may run first",
            );
            self.drop_guards(&mapping.host.span());
            self.host_history
                .forget(|access| access.region.overlap(&mapping.host).is_some() && sharing.is_none());
            // The guard comes first, so that it ends if the driver frees the memory during the call.
            if sharing.is_none() && self.host.sees_frees() {
                let cause =
                    Cause::Unmapped { allocation: id, mapped: mapping.origin, on_cpu: command.queue.on_cpu };
                self.add_guard(cause, command.origin, mapping.host, true, false);
            }
        }
        let effect = if mapping.writes { Effect::Write } else { Effect::Read };
        self.use_allocation(
            command,
            Use {
                memory,
                region: mapping.offsets,
                effect,
                kind: AccessKind::Unmap,
                stales: false,
                likely: None,
            },
        );
    }

    pub(super) fn finish_unmap(&mut self, command: &NewCommand, object: Option<usize>, pointer: usize) {
        let Some((memory, index)) = self.find_mapping(object, pointer) else { return };
        if let Some(allocation) = self.allocations.get_mut(&memory.allocation) {
            self.undecided.unmapped(allocation.mappings.remove(index).stamp, &command.side());
            // Another thread may have finished waiting for the map during this call, and guarded it anew.
            if allocation.mappings.is_empty() {
                self.mapped.remove(&memory.allocation);
                self.remove_guards(
                    false,
                    |guard| matches!(guard.cause, Cause::ReadMapping { allocation } if allocation == memory.allocation),
                );
            }
        }
    }
}
