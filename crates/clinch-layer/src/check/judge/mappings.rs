//! Maps and unmaps, and the commands that run in between.

use clinch_model::history::{Effect, Means};
use clinch_model::order::{Gates, Stamp};
use clinch_model::region::{Region, Span, intersect};
use clinch_model::suspects::Party;
use clinch_model::{Finding, Origin, Rule, Severity};

use super::commands::{Started, Target, Use};
use super::guards::Cause;
use super::loans::Purpose;
use super::objects::one;
use super::races::ASSUMED_WRITE;
use super::stores::{Memory, Sharing, StoreId};
use super::{Checker, host_bytes};
use crate::os::frees;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MapIntent {
    Read,
    Write,
    /// For writing, without the present contents.
    Overwrite,
}

/// A map that has no unmap yet.
#[derive(Clone)]
pub struct Mapping {
    pub stamp: Stamp,
    pub gates: Gates,
    pub origin: Origin,
    pub view: u64,
    /// All offsets of that view: one mapped byte makes the whole object mapped.
    pub extent: Span,
    pub offsets: Region,
    pub host: Region,
    pub writes: bool,
}

impl Mapping {
    fn party(&self) -> Party {
        Party { stamp: self.stamp, gates: self.gates.clone(), still_mapped: true }
    }

    fn label(&self) -> &'static str {
        if self.writes { "mapped for writing here" } else { "mapped for reading here" }
    }
}

impl Checker {
    pub(super) fn used_while_mapped(&mut self, command: &mut Started, usage: &Use) {
        let store = &self.stores[&usage.memory.store];
        let forbids = |mapping: &&Mapping| {
            intersect(&mapping.extent, &usage.memory.extent).is_some()
                && (mapping.writes || usage.effect > Effect::Read)
                && !self.order.is_held(&mapping.gates)
        };
        let Some(mapping) = store.mappings.iter().filter(forbids).max_by_key(|mapping| mapping.writes) else {
            return;
        };
        let sure = mapping.writes || usage.effect == Effect::Write;
        let (verb, purpose) = if mapping.writes { ("uses", "writing") } else { ("writes", "reading") };
        let message = format!("a command {verb} {} that is mapped for {purpose}", one(store.noun));
        let mut finding = Finding::new(
            Rule::UseWhileMapped,
            if sure { Severity::Error } else { Severity::Warning },
            message,
        )
        .site(mapping.origin.site("mapped", mapping.label()))
        .site(command.origin.site("used", format!("this {verb} it, with no unmap before it")))
        .object(store.describe())
        .why("one mapped byte makes the whole object mapped, until an unmap that comes before the command")
        .fix("enqueue the unmap first");
        finding.notes.extend((!sure).then(|| ASSUMED_WRITE.to_owned()));
        command.findings.push((finding, Some([mapping.party(), command.party()])));
    }

    pub(super) fn begin_map(&mut self, command: &mut Started, target: Target, intent: MapIntent) {
        let Some((memory, region)) = self.resolve(target) else { return };
        let Some(store) = self.stores.get_mut(&memory.store) else { return };
        let clashes = |other: &&Mapping| {
            (other.writes || intent != MapIntent::Read) && other.offsets.overlap(&region).is_some()
        };
        if let Some(other) =
            store.mappings.iter().find(clashes).filter(|_| store.sharing() != Some(Sharing::FineSvm))
        {
            let message = format!("the same bytes of {} are mapped twice, once for writing", one(store.noun));
            let finding = Finding::new(Rule::UseWhileMapped, Severity::Error, message)
                .site(other.origin.site("mapped", other.label()))
                .site(command.origin.site("used", "mapped again here"))
                .object(store.describe())
                .why("only maps for reading may overlap")
                .fix("unmap the first mapping, or keep using its pointer");
            command.findings.push((finding, Some([other.party(), command.party()])));
        }
        command.leaves_guards = true;
        if intent == MapIntent::Overwrite {
            self.drop_guards_of(memory.store);
            let backing = self.stores.get_mut(&memory.store).and_then(|store| store.backing.as_mut());
            backing.into_iter().for_each(|backing| backing.dirty = None);
        }
        let effect = if intent == MapIntent::Read { Effect::Read } else { Effect::Write };
        self.use_store(command, Use { memory, region, effect, means: Means::Map, stales: false });
    }

    /// The driver has said where the mapping is.
    pub(super) fn finish_map(
        &mut self,
        command: &mut Started,
        target: Target,
        intent: MapIntent,
        at: Option<Target>,
    ) {
        let Some(host) = self.host_region(at.unwrap_or(target)) else { return };
        self.discard_returned(&host.span());
        let Some((Memory { id: view, store: id, extent, .. }, offsets)) = self.resolve(target) else {
            return;
        };
        self.mapped.insert(id);
        let Some(store) = self.stores.get_mut(&id) else { return };
        let (Started { stamp, origin, .. }, gates) = (&*command, command.point.gates().clone());
        let shares_bytes = store.mappings.iter().any(|other| other.host.overlap(&host).is_some());
        let writes = intent != MapIntent::Read;
        store.mappings.push(Mapping {
            stamp: *stamp,
            gates,
            origin: *origin,
            view,
            extent,
            offsets,
            host,
            writes,
        });
        if store.sharing() == Some(Sharing::FineSvm) {
            return;
        }
        if writes {
            self.discard_guards(&host.span());
        }
        // Bytes that another mapping has made ready stay ready.
        if !command.blocking && !shares_bytes {
            self.add_loan(command, host, Purpose::Mapping, None);
        }
    }

    /// The mappings that have some of these bytes.
    pub(super) fn mappings_at(&self, region: &Region) -> impl Iterator<Item = (StoreId, &Mapping)> {
        let stores = self.mapped.iter().filter_map(|id| Some((*id, self.stores.get(id)?)));
        let all = stores.flat_map(|(id, store)| store.mappings.iter().map(move |mapping| (id, mapping)));
        all.filter(|(_, mapping)| mapping.host.overlap(region).is_some())
    }

    /// A command will write these host bytes. Programs stage downloads in a mapping for reading, which does no harm
    /// as long as nothing expects the data in the object.
    pub(super) fn download_into_mapping(&mut self, command: &Started, region: &Region) {
        let Some((id, mapping)) = self.mappings_at(region).max_by_key(|(_, mapping)| mapping.writes) else {
            return;
        };
        let store = &self.stores[&id];
        if mapping.writes || store.sharing() == Some(Sharing::FineSvm) {
            return;
        }
        let finding = Finding::new(
            Rule::UseWhileMapped,
            Severity::Warning,
            "a command writes into a mapping for reading",
        )
        .site(mapping.origin.site("mapped", "mapped with `CL_MAP_READ` alone"))
        .site(command.origin.site("written", "this writes into the mapping"))
        .bytes(host_bytes(&mapping.host.overlap(region).unwrap_or_default()))
        .object(store.describe())
        .why("the driver need not carry the change back to the object")
        .fix("add `CL_MAP_WRITE` to the map's flags");
        self.stores.entry(id).and_modify(|store| store.dropped_write = Some(Box::new(finding)));
    }

    fn find_mapping(&self, object: Option<usize>, pointer: usize) -> Option<(Memory, usize)> {
        let memory = match object {
            Some(address) => self.memory(address)?,
            None => self.svm_at(pointer)?.0,
        };
        let mappings = &self.stores.get(&memory.store)?.mappings;
        let index = mappings.iter().position(|it| it.view == memory.id && it.host.span().start == pointer)?;
        Some((memory.clone(), index))
    }

    pub(super) fn begin_unmap(&mut self, command: &mut Started, object: Option<usize>, pointer: usize) {
        let Some((memory, index)) = self.find_mapping(object, pointer) else {
            return self.unmapped_in_vain(command, object, pointer);
        };
        let store = &self.stores[&memory.store];
        let mapping = store.mappings[index].clone();
        let shared =
            store.mappings.iter().filter(|other| other.host.overlap(&mapping.host).is_some()).count() > 1;
        let (id, sharing) = (memory.store, store.sharing());
        if sharing != Some(Sharing::FineSvm) && !shared {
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
            if sharing.is_none() && frees::are_seen() {
                let cause =
                    Cause::Returned { store: id, mapped: mapping.origin, on_cpu: command.queue.on_cpu };
                self.add_guard(cause, command.origin, mapping.host, true, false);
            }
        }
        let effect = if mapping.writes { Effect::Write } else { Effect::Read };
        self.use_store(
            command,
            Use { memory, region: mapping.offsets, effect, means: Means::Unmap, stales: false },
        );
    }

    pub(super) fn finish_unmap(&mut self, command: &Started, object: Option<usize>, pointer: usize) {
        let Some((memory, index)) = self.find_mapping(object, pointer) else { return };
        if let Some(store) = self.stores.get_mut(&memory.store) {
            self.suspects.unmapped(store.mappings.remove(index).stamp, &command.party());
            // Another thread may have finished waiting for the map during this call, and guarded it anew.
            if store.mappings.is_empty() {
                self.mapped.remove(&memory.store);
                self.remove_guards(
                    false,
                    |guard| matches!(guard.cause, Cause::ReadMapping { store } if store == memory.store),
                );
            }
        }
    }

    /// Not every driver refuses the unmap of a pointer that is not mapped.
    fn unmapped_in_vain(&mut self, command: &mut Started, object: Option<usize>, pointer: usize) {
        let memory =
            object.map_or_else(|| self.svm_at(pointer).map(|found| found.0), |address| self.memory(address));
        let Some(store) = memory.and_then(|memory| self.stores.get(&memory.store)) else { return };
        if store.sharing() != Some(Sharing::FineSvm) && store.mappings.is_empty() {
            let finding =
                Finding::new(Rule::ApiError, Severity::Warning, "a pointer that is not mapped is unmapped")
                    .site(command.origin.site("called", "no map of this object is left to end"))
                    .object(store.describe())
                    .fix("unmap each pointer that a map returned, once");
            command.findings.push((finding, None));
        }
    }
}
