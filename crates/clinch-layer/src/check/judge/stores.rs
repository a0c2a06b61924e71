//! Memory objects and SVM allocations. A *store* is the outermost one: its sub-buffers and images are views of it.

use clinch_model::handles::Kind;
use clinch_model::history::{Effect, History, View};
use clinch_model::order::Progress;
use clinch_model::region::{Region, Span, Spans, intersect};
use clinch_model::{Finding, Object, Origin, Rule, Severity};

use super::mappings::Mapping;
use super::touches::Touch;
use super::{Checker, Detail};
use crate::check::thread::here;
use crate::check::watch::filter::Interest;

/// How many stores before an address are searched for one that reaches over it.
const LOOK_BACK: usize = 8;
/// A store with more stale ranges than this has the rest forgotten.
const MOST_STALE: usize = 16;

/// The number of the call that made the store.
pub type StoreId = u64;

/// The layout of an image, as far as it is known.
#[derive(Clone, Copy)]
pub struct Image {
    pub pixel: usize,
    pub pitches: [usize; 2],
    /// Its rows are the slices of an array.
    pub rows_are_slices: bool,
}

impl Image {
    /// The bytes of some pixels, in memory that starts at `base` and has these pitches.
    pub fn bytes(&self, base: usize, origin: [usize; 3], size: [usize; 3], pitches: [usize; 2]) -> Region {
        let in_bytes = |[x, y, z]: [usize; 3]| [x.saturating_mul(self.pixel), y, z];
        let pitches = if self.rows_are_slices { [pitches[0].max(pitches[1]), 0] } else { pitches };
        Region::rectangle(base, in_bytes(origin), in_bytes(size), pitches)
    }
}

/// What the driver says about a new memory object.
pub struct MemoryFacts {
    pub noun: &'static str,
    pub size: usize,
    /// The object that it is a view of, and its offset there.
    pub parent: Option<(usize, usize)>,
    /// Its `CL_MEM_USE_HOST_PTR` memory.
    pub host: Option<Region>,
    pub kernels_only_read: bool,
    pub image: Option<Image>,
}

/// One handle's view of a store.
#[derive(Clone)]
pub struct Memory {
    pub id: u64,
    pub store: StoreId,
    pub noun: &'static str,
    pub extent: Span,
    pub kernels_only_read: bool,
    pub image: Option<Image>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    HostPtr,
    CoarseSvm,
    FineSvm,
}

/// The host memory of a store.
pub struct Backing {
    pub region: Region,
    pub sharing: Sharing,
    /// Addresses where the device may have newer data than the host.
    pub stale: Spans,
    /// The latest command that made some stale, and how sure that is.
    pub staled_by: Option<(Origin, Effect)>,
    /// No later command has read or mapped its results.
    pub unfetched: bool,
    /// A write of the host that the device may never see. It matters only if a command reads the store.
    pub dirty: Option<Box<Finding>>,
    pub freed: Option<Origin>,
    /// Another store has some of the same memory.
    pub aliased: bool,
    _interest: Interest,
}

pub struct Store {
    pub noun: &'static str,
    pub size: usize,
    pub created: Origin,
    pub history: History,
    pub mappings: Vec<Mapping>,
    pub backing: Option<Backing>,
    /// A download into a mapping for reading. It matters only if a command goes on to read the store.
    pub dropped_write: Option<Box<Finding>>,
    /// How many of its views the program holds.
    pub views: usize,
    /// How many destructor callbacks have yet to run.
    pub destructors: usize,
    /// Whether some guard may be about it.
    pub guarded: bool,
    /// Whether a command has written it.
    pub written: bool,
    /// Whether a command has used it.
    pub used: bool,
}

impl Store {
    fn new(noun: &'static str, size: usize) -> Store {
        Store {
            noun,
            size,
            created: here(),
            history: History::default(),
            mappings: Vec::new(),
            backing: None,
            dropped_write: None,
            views: 0,
            destructors: 0,
            guarded: false,
            written: false,
            used: false,
        }
    }

    pub fn sharing(&self) -> Option<Sharing> {
        self.backing.as_ref().map(|backing| backing.sharing)
    }

    pub fn describe(&self) -> Object {
        let created = Some(self.created.site("created", "created here"));
        Object { kind: self.noun.into(), name: None, size: Some(self.size as u64), created }
    }
}

impl Backing {
    pub fn make_stale(&mut self, span: Span, by: Origin, effect: Effect) {
        if self.stale.as_slice().len() < MOST_STALE {
            self.stale.insert(span);
        }
        (self.staled_by, self.unfetched) = (Some((by, effect)), true);
    }
}

impl Checker {
    pub fn memory_created(&mut self, address: usize, facts: MemoryFacts) {
        let MemoryFacts { noun, size, parent, host, kernels_only_read, image } = facts;
        let id = here().number;
        let parent = parent.and_then(|(parent, offset)| Some((self.memory(parent)?, offset)));
        let (store, start) =
            parent.map_or((id, 0), |(parent, offset)| (parent.store, parent.extent.start + offset));
        self.stores.entry(store).or_insert_with(|| Store::new(noun, size)).views += 1;
        let memory = Memory { id, store, noun, extent: start..start + size, kernels_only_read, image };
        self.created(Kind::Memory, address, Detail::Memory(Box::new(memory)));
        if let Some(region) = host.filter(|region| store == id && !region.is_empty()) {
            self.back(id, region, Sharing::HostPtr);
        }
    }

    pub fn svm_allocated(&mut self, address: usize, size: usize, sharing: Sharing, has_atomics: bool) {
        // A kernel may now run until the host tells it to stop.
        self.attention.may_settle &= !has_atomics;
        self.has_atomics |= has_atomics;
        let (id, noun) = (here().number, Kind::Svm.noun());
        self.freed(&(address..address + size), || None);
        self.stores.insert(id, Store { views: 1, ..Store::new(noun, size) });
        let memory = Memory { id, store: id, noun, extent: 0..size, kernels_only_read: false, image: None };
        self.created(Kind::Svm, address, Detail::Memory(Box::new(memory)));
        self.back(id, Region::linear(address, size), sharing);
    }

    /// A device takes pointers from `malloc`.
    pub fn system_svm_exists(&mut self) {
        self.has_system_svm = true;
    }

    /// The guess that a verdict on the host's use of lent memory rests on, if any.
    pub(super) fn atomics_guess(&self) -> Option<&'static str> {
        self.has_atomics.then_some("that no kernel has told the host of its progress through SVM atomics")
    }

    /// The current call copies these host bytes before it returns.
    pub fn read_by_call(&mut self, region: Region) {
        if let Some(span) = self.guards.iter().find_map(|guard| guard.watch.region.overlap(&region)) {
            self.touched(&Touch::exact(span, false), here);
        }
    }

    fn back(&mut self, id: StoreId, region: Region, sharing: Sharing) {
        let span = region.span();
        let mut aliased = false;
        for other in self.stores_behind(&span) {
            let backing = self.stores.get_mut(&other).and_then(|store| store.backing.as_mut());
            if let Some(backing) = backing.filter(|backing| backing.region.overlap(&region).is_some()) {
                (backing.aliased, aliased) = (true, true);
                self.drop_guards_of(other);
            }
        }
        self.drop_guards(&span);
        let Some(store) = self.stores.get_mut(&id) else { return };
        store.backing = Some(Backing {
            region,
            sharing,
            stale: Spans::default(),
            staled_by: None,
            unfetched: false,
            dirty: None,
            freed: None,
            aliased,
            _interest: Interest::new(span.clone()),
        });
        self.backed.insert((span.start, id), span.clone());
        self.watch_for_loss(&span);
        if self.attention.is_due(here().stack) {
            self.guard_backing(id);
        }
    }

    pub(super) fn memory(&self, address: usize) -> Option<&Memory> {
        match &self.handles.get(Kind::Memory, address)?.detail {
            Detail::Memory(memory) => Some(memory),
            _ => None,
        }
    }

    pub fn pixel_size(&self, image: usize) -> Option<usize> {
        Some(self.memory(image)?.image?.pixel)
    }

    /// The stores whose host memory may have some of these bytes.
    pub(super) fn stores_behind(&self, span: &Span) -> Vec<StoreId> {
        let before = self.backed.range(..(span.start, 0)).rev().take(LOOK_BACK);
        let within = self.backed.range((span.start, 0)..(span.end.max(span.start), 0));
        before
            .chain(within)
            .filter(|(_, other)| intersect(other, span).is_some())
            .map(|((_, id), _)| *id)
            .collect()
    }

    /// The SVM allocation that has this address, as a view of all of it, and where it starts.
    pub(super) fn svm_at(&self, address: usize) -> Option<(&Memory, usize)> {
        let mut near = self.backed.range(..=(address, StoreId::MAX)).rev().take(LOOK_BACK);
        near.find_map(|(&(start, id), span)| match &self.handles.get(Kind::Svm, start)?.detail {
            Detail::Memory(memory) if memory.id == id && span.contains(&address) => Some((&**memory, start)),
            _ => None,
        })
    }

    /// The program has released its last reference to one view.
    pub(super) fn view_released(&mut self, id: StoreId, view: u64) {
        let Some(store) = self.stores.get_mut(&id) else { return };
        store.views = store.views.saturating_sub(1);
        if store.views > 0 {
            return;
        }
        self.mapped.remove(&id);
        let is_svm = !matches!(store.sharing(), None | Some(Sharing::HostPtr));
        let (object, mappings) = (store.describe(), std::mem::take(&mut store.mappings));
        for mapping in mappings.iter().filter(|mapping| !is_svm && mapping.view == view).take(1) {
            let message = format!("{} is released while it is mapped", super::objects::one(&object.kind));
            let finding = Finding::new(Rule::UseWhileMapped, Severity::Warning, message)
                .site(mapping.origin.site("mapped", "mapped here, and never unmapped"))
                .site(here().site("released", "released here"))
                .object(object.clone())
                .why("the specification does not say what becomes of the mapping")
                .fix("call `clEnqueueUnmapMemObject` once for each map, before the release");
            self.report(finding);
        }
        if self.stores.get(&id).is_some_and(|store| store.backing.is_none()) {
            mappings.iter().for_each(|mapping| self.freed(&mapping.host.span(), || Some(here())));
        }
        self.drop_guards_of(id);
        self.guard_abandoned(id);
        self.unback(id);
        if self.stores.get(&id).is_some_and(|store| store.destructors == 0) {
            self.stores.remove(&id);
        }
    }

    /// The store's host memory is no longer its own. Loans to pending commands go on.
    pub(super) fn unback(&mut self, id: StoreId) {
        if let Some(backing) = self.stores.get(&id).and_then(|store| store.backing.as_ref()) {
            self.backed.remove(&(backing.region.span().start, id));
        }
    }

    /// Notes a destructor callback, and gives the store and view that it is for.
    pub fn destructor_registered(&mut self, address: usize) -> Option<(StoreId, u64)> {
        let &Memory { store, id, .. } = self.memory(address)?;
        self.stores.get_mut(&store)?.destructors += 1;
        Some((store, id))
    }

    /// The driver is deleting a view, so every command that used it has finished.
    pub fn destructor_runs(&mut self, (id, view): (StoreId, u64)) {
        let Some(store) = self.stores.get_mut(&id) else { return };
        let through_view = |seen: &View| view == id || matches!(seen, View::Object { id, .. } if *id == view);
        let users = store.history.accesses().filter(|access| through_view(&access.view));
        let points: Vec<_> = users.map(|access| self.order.up_to(access.stamp)).collect();
        store.destructors -= 1;
        if store.destructors == 0 && store.views == 0 {
            self.stores.remove(&id);
        }
        points.iter().for_each(|point| self.order.reach(point, Progress::Finished));
        if view == id {
            self.loans.retain(|loan| loan.store.as_ref().is_none_or(|store| store.id != id));
        }
        self.end_loans();
    }
}
