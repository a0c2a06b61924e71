//! Uses: which bytes of which allocations a command reads and writes.

use super::Judge;
use super::allocations::{Memory, Sharing};
use super::commands::NewCommand;
use super::device_race::add_race;
use super::loans::Purpose;
use super::trials::Seen;
use super::usm::Likely;
use crate::command::Target;
use crate::history::{Access, AccessKind, Effect, View};
use crate::region::Region;

/// One use of an allocation by a command.
#[derive(Clone)]
pub struct Use {
    pub memory: Memory,
    /// Offsets into the allocation.
    pub region: Region,
    pub effect: Effect,
    pub kind: AccessKind,
    /// Whether it changes contents that the host has a copy of.
    pub stales: bool,
    /// For a kernel's pointer into USM: the bytes that it is likely to use.
    pub likely: Option<Likely>,
}

impl Use {
    pub fn whole(memory: &Memory, effect: Effect, kind: AccessKind) -> Use {
        let region = memory.extent.clone().into();
        Use { memory: memory.clone(), region, effect, kind, stales: effect > Effect::Read, likely: None }
    }

    /// As races are judged. A trial's word on whether a kernel writes replaces the guess from its source.
    pub fn access(&self, command: &NewCommand, region: Region, view: View) -> Access {
        let access = command.access(region, view, self.effect, self.kind);
        let Some(all) = &command.seen else { return access };
        match all.iter().find(|seen| seen.view == self.memory.id) {
            Some(Seen { wrote: Some(true), changed, .. }) => {
                Access { effect: Effect::Write, written: changed.clone(), ..access }
            }
            Some(Seen { wrote: Some(false), .. }) => Access { effect: Effect::Read, ..access },
            // It may have stored the values that were there, which only its source can show.
            Some(Seen { wrote: None, .. }) if self.effect == Effect::MayWrite => {
                Access { effect: Effect::Read, ..access }
            }
            _ => access,
        }
    }
}

impl Judge {
    /// The offsets that a target names, with the view that they are seen through.
    pub(super) fn resolve(&self, target: Target) -> Option<(Memory, Region)> {
        let (memory, region) = match target {
            Target::Buffer(address, region) => (self.memory(address)?, region),
            Target::BufferPixels { buffer, offset, image, size } => {
                let pixel = self.memory(image)?.image?.pixel;
                (
                    self.memory(buffer)?,
                    Region::linear(offset, size.into_iter().fold(pixel, usize::saturating_mul)),
                )
            }
            Target::Pixels { image, origin, size } => {
                let memory = self.memory(image)?;
                (memory, memory.image.map(|image| image.bytes(0, origin, size, image.pitches))?)
            }
            Target::Whole(address) => {
                self.memory(address).map(|memory| (memory, Region::linear(0, memory.extent.len())))?
            }
            Target::Allocation(address) => {
                self.allocation_at(address).map(|(memory, _)| (memory, memory.extent.clone().into()))?
            }
            Target::Host(region) => {
                let (memory, start) = self.allocation_at(region.span().start)?;
                (memory, Region::linear(region.span().start - start, region.span().len()))
            }
            Target::HostPixels { .. } => return None,
        };
        Some((memory.clone(), region.shifted(memory.extent.start)))
    }

    /// The addresses that a target names, if it is reached by a pointer.
    pub(super) fn host_region(&self, target: Target) -> Option<Region> {
        target.addresses(|image| self.memory(image)?.image)
    }

    pub(super) fn use_each(
        &mut self,
        command: &mut NewCommand,
        targets: impl IntoIterator<Item = Target>,
        (effect, kind): (Effect, AccessKind),
        stales: bool,
    ) {
        for target in targets {
            let region = self.host_region(target);
            region.into_iter().for_each(|region| self.pointer_passed(region.span().start));
            let is_open = |region: Region| self.sharing_at(region.span().start).is_some_and(Sharing::is_open);
            let is_lent = stales && region.is_some_and(is_open);
            if let Some((memory, region)) = self.resolve(target).filter(|_| !is_lent) {
                self.use_allocation(command, Use { memory, region, effect, kind, stales, likely: None });
            } else if let Some(region) = region.filter(|_| stales) {
                self.lend(command, region, Purpose::Destination);
            }
        }
    }

    pub(super) fn copy(&mut self, command: &mut NewCommand, from: Target, to: Target) {
        let host = self.host_region(from).or(self.host_region(to));
        for (target, effect, purpose) in
            [(from, Effect::Read, Purpose::Source), (to, Effect::Write, Purpose::Destination)]
        {
            let (region, resolved) = (self.host_region(target), self.resolve(target));
            let allocation =
                resolved.as_ref().and_then(|(memory, _)| self.allocations.get(&memory.allocation));
            let is_closed = allocation
                .is_some_and(|it| it.sharing().is_some_and(Sharing::is_closed) && it.mappings.is_empty());
            region.into_iter().for_each(|region| self.pointer_passed(region.span().start));
            match (region, resolved) {
                // SVM and USM that the host may touch are lent like any other host memory.
                (Some(region), _) if !is_closed => self.lend(command, region, purpose),
                (_, Some((memory, region))) => {
                    let in_place =
                        host.is_some_and(|host| self.synchronises(memory.allocation, region, host));
                    let stales = effect == Effect::Write && !in_place;
                    self.use_allocation(
                        command,
                        Use { memory, region, effect, kind: AccessKind::Transfer, stales, likely: None },
                    );
                }
                _ => {}
            }
        }
    }

    /// Judges one use of an allocation, and remembers it.
    pub(super) fn use_allocation(&mut self, command: &mut NewCommand, usage: Use) {
        let id = usage.memory.allocation;
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        command.allocations.push(id);
        let maps_or_unmaps = matches!(usage.kind, AccessKind::Map | AccessKind::Unmap);
        allocation.used = true;
        allocation.written |= usage.stales;
        if !maps_or_unmaps
            && let Some(finding) =
                allocation.dropped_write.take().filter(|_| usage.kind == AccessKind::Kernel || !usage.stales)
        {
            command
                .findings
                .push((finding.site(command.origin.site("used", "this may never see the data")), None));
        }
        let (guarded, sharing, mapped) =
            (allocation.guarded, allocation.sharing(), !allocation.mappings.is_empty());
        if matches!(sharing, None | Some(Sharing::HostPtr)) {
            let view = View::Object { id: usage.memory.id, extent: usage.memory.extent.clone() };
            let access = usage.access(command, usage.region, view);
            let effect = access.effect;
            for conflict in allocation.history.record(&self.order, &command.point, access) {
                add_race(command, &conflict, effect, usage.kind, Some(allocation));
            }
        }
        if mapped && !sharing.is_some_and(Sharing::is_open) && !maps_or_unmaps {
            self.used_while_mapped(command, &usage);
        }
        if mapped {
            self.yield_mappings(id, usage.effect > Effect::Read && !maps_or_unmaps);
        }
        if guarded {
            command.leaves_guards |= self.yield_allocation(id);
        }
        if sharing.is_some() {
            self.use_storage(command, &usage);
        }
    }
}
