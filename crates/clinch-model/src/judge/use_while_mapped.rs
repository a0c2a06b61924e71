//! The rule `use-while-mapped`: an object is used in a way that its mapping forbids.

use super::allocations::AllocationId;
use super::commands::NewCommand;
use super::device_race::ASSUMED_WRITE;
use super::guards::Cause;
use super::mappings::Mapping;
use super::objects::one;
use super::uses::Use;
use super::{Judge, host_bytes};
use crate::command::MapIntent;
use crate::history::Effect;
use crate::order::Stamp;
use crate::region::{Region, intersect};
use crate::{Finding, Object, Origin, Rule, Severity};

pub fn write_through_read_mapping(mapped: Origin) -> Finding {
    Finding::new(Rule::UseWhileMapped, Severity::Warning, "the host writes through a mapping for reading")
        .site(mapped.site("mapped", "mapped with `CL_MAP_READ` alone"))
        .why("the driver need not carry the change back to the object")
        .fix("add `CL_MAP_WRITE` to the map's flags")
}

pub fn released_while_mapped(object: Object, mapped: Origin, released: Origin) -> Finding {
    let message = format!("{} is released while it is mapped", one(&object.kind));
    Finding::new(Rule::UseWhileMapped, Severity::Warning, message)
        .site(mapped.site("mapped", "mapped here, and never unmapped"))
        .site(released.site("released", "released here"))
        .object(object)
        .why("the specification does not say what becomes of the mapping")
        .fix("call `clEnqueueUnmapMemObject` once for each map, before the release")
}

impl Judge {
    /// A command maps these offsets, which another mapping may have already.
    pub(super) fn mapped_twice(
        &self,
        command: &mut NewCommand,
        id: AllocationId,
        offsets: &Region,
        intent: MapIntent,
    ) {
        let Some(allocation) = self.allocations.get(&id).filter(|it| !it.is_open()) else {
            return;
        };
        let clashes = |other: &&Mapping| {
            (other.writes || intent != MapIntent::Read) && other.offsets.overlap(offsets).is_some()
        };
        let Some(other) = allocation.mappings.iter().find(clashes) else { return };
        let message =
            format!("the same bytes of {} are mapped twice, once for writing", one(allocation.noun));
        let finding = Finding::new(Rule::UseWhileMapped, Severity::Error, message)
            .site(other.origin.site("mapped", other.label()))
            .site(command.origin.site("used", "mapped again here"))
            .object(allocation.describe())
            .why("only maps for reading may overlap")
            .fix("unmap the first mapping, or keep using its pointer");
        command.findings.push((finding, Some([other.side(), command.side()])));
    }

    pub(super) fn used_while_mapped(&mut self, command: &mut NewCommand, usage: &Use) {
        let allocation = &self.allocations[&usage.memory.allocation];
        let forbids = |mapping: &&Mapping| {
            intersect(&mapping.extent, &usage.memory.extent).is_some()
                && (mapping.writes || usage.effect > Effect::Read)
                && !self.order.is_blocked(&mapping.blockers)
        };
        let Some(mapping) = allocation.mappings.iter().filter(forbids).max_by_key(|mapping| mapping.writes)
        else {
            return;
        };
        let sure = mapping.writes || usage.effect == Effect::Write;
        let (verb, purpose) = if mapping.writes { ("uses", "writing") } else { ("writes", "reading") };
        let message = format!("a command {verb} {} that is mapped for {purpose}", one(allocation.noun));
        let mut finding = Finding::new(
            Rule::UseWhileMapped,
            if sure { Severity::Error } else { Severity::Warning },
            message,
        )
        .site(mapping.origin.site("mapped", mapping.label()))
        .site(command.origin.site("used", format!("this {verb} it, with no unmap before it")))
        .object(allocation.describe())
        .why("one mapped byte makes the whole object mapped, until an unmap that comes before the command")
        .fix("enqueue the unmap first");
        finding.notes.extend((!sure).then(|| ASSUMED_WRITE.to_owned()));
        command.findings.push((finding, Some([mapping.side(), command.side()])));
    }

    /// A command will write these host bytes. Programs stage downloads in a mapping for reading, which does no harm
    /// as long as nothing expects the data in the object.
    pub(super) fn download_into_mapping(&mut self, command: &NewCommand, region: &Region) {
        let Some((id, mapping)) = self.mappings_at(region).max_by_key(|(_, mapping)| mapping.writes) else {
            return;
        };
        let allocation = &self.allocations[&id];
        if mapping.writes || allocation.is_open() {
            return;
        }
        let message = "a command writes into a mapping for reading".into();
        let finding = Finding { message, ..write_through_read_mapping(mapping.origin) }
            .site(command.origin.site("written", "this writes into the mapping"))
            .bytes(host_bytes(&mapping.host.overlap(region).unwrap_or_default()))
            .object(allocation.describe());
        self.allocations
            .entry(id)
            .and_modify(|allocation| allocation.dropped_write = Some(Box::new(finding)));
    }

    pub(super) fn guard_read_mapping(&mut self, id: AllocationId, map: Stamp, closely: bool) {
        let Some(allocation) = self.allocations.get(&id).filter(|allocation| !allocation.is_open()) else {
            return;
        };
        let Some(mapping) =
            allocation.mappings.iter().find(|mapping| mapping.stamp == map && !mapping.writes)
        else {
            return;
        };
        self.guard_region(
            Cause::ReadMapping { allocation: id },
            mapping.origin,
            mapping.host,
            false,
            closely,
        );
    }
}
