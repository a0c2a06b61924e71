//! Memory objects, SVM and USM, as allocations and views of them.

use super::Judge;
use super::filter::Interest;
use super::mappings::Mapping;
use super::objects::Detail;
use super::use_while_mapped::released_while_mapped;
use crate::command::{Image, MemoryFacts, PointerKind, UsmKind};
use crate::handles::Kind;
use crate::history::{Effect, History, View};
use crate::limits::{LOOK_BACK, MOST_STALE};
use crate::order::{Point, Progress};
use crate::region::{Region, Span, Spans, intersect};
use crate::{Finding, Object, Origin};

/// The number of the call that made the allocation.
pub type AllocationId = u64;

/// One handle's view of an allocation.
#[derive(Clone)]
pub struct Memory {
    pub id: u64,
    pub allocation: AllocationId,
    pub noun: &'static str,
    pub extent: Span,
    pub kernels_only_read: bool,
    pub kernels_only_write: bool,
    pub image: Option<Image>,
    pub usm: Option<UsmKind>,
}

/// How the host shares the storage of an allocation with the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    HostPtr,
    CoarseSvm,
    FineSvm,
    Usm { kind: UsmKind, on_cpu: bool },
}

impl Sharing {
    /// Whether the host may touch it with no map, as it does ordinary memory.
    pub fn is_open(self) -> bool {
        matches!(self, Sharing::FineSvm | Sharing::Usm { kind: UsmKind::Host | UsmKind::Shared, .. })
    }

    /// Whether the host must not touch it while it is not mapped.
    pub fn is_closed(self) -> bool {
        matches!(self, Sharing::CoarseSvm | Sharing::Usm { kind: UsmKind::Device, .. })
    }

    /// Whether its pages are the driver's business alone. A GPU's driver may protect them itself, to move them on a fault.
    pub fn has_foreign_pages(self) -> bool {
        matches!(self, Sharing::Usm { kind: UsmKind::Device | UsmKind::Shared, on_cpu: false })
    }
}

/// The host memory of an allocation.
pub struct Storage {
    pub region: Region,
    pub sharing: Sharing,
    /// Addresses where the device may have newer data than the host.
    pub stale: Spans,
    /// The latest command that made some stale, and how sure that is.
    pub staled_by: Option<(Origin, Effect)>,
    /// No later command has read or mapped its results.
    pub unfetched: bool,
    /// A write of the host that the device may never see. It matters only if a command reads the allocation.
    pub dirty: Option<Box<Finding>>,
    pub freed: Option<Origin>,
    /// Another allocation has some of the same memory.
    pub aliased: bool,
    _interest: Interest,
}

pub struct Allocation {
    pub noun: &'static str,
    pub size: usize,
    pub created: Origin,
    pub history: History,
    pub mappings: Vec<Mapping>,
    pub storage: Option<Storage>,
    /// A download into a mapping for reading. It matters only if a command goes on to read the allocation.
    pub dropped_write: Option<Box<Finding>>,
    /// How many of its views the program holds.
    pub views: usize,
    /// How many destructor callbacks have yet to run.
    pub destructors: usize,
    /// Whether some guard may be about it.
    pub guarded: bool,
    /// Whether only commands can set its bytes, so that it can be known which are unset.
    pub is_tracked: bool,
    /// Whether a command has written it.
    pub written: bool,
    /// Whether a command has used it.
    pub used: bool,
    /// For USM: what comes after all the commands that have used it.
    pub after_uses: Point,
}

impl Allocation {
    fn new(noun: &'static str, size: usize, created: Origin) -> Allocation {
        Allocation {
            noun,
            size,
            created,
            history: History::default(),
            mappings: Vec::new(),
            storage: None,
            dropped_write: None,
            views: 0,
            destructors: 0,
            guarded: false,
            is_tracked: false,
            written: false,
            used: false,
            after_uses: Point::default(),
        }
    }

    pub fn sharing(&self) -> Option<Sharing> {
        self.storage.as_ref().map(|storage| storage.sharing)
    }

    pub fn is_open(&self) -> bool {
        self.sharing().is_some_and(Sharing::is_open)
    }

    pub fn describe(&self) -> Object {
        let created = Some(self.created.site("created", "created here"));
        Object { kind: self.noun.into(), name: None, size: Some(self.size as u64), created }
    }
}

impl Storage {
    pub fn make_stale(&mut self, span: Span, by: Origin, effect: Effect) {
        if self.stale.as_slice().len() < MOST_STALE {
            self.stale.insert(span);
        }
        (self.staled_by, self.unfetched) = (Some((by, effect)), true);
    }
}

impl Judge {
    /// The current call has made a buffer, an image or a pipe.
    pub fn memory_created(&mut self, address: usize, facts: MemoryFacts) {
        let MemoryFacts {
            noun,
            shape,
            parent,
            host,
            kernels_only_read,
            kernels_only_write,
            is_unset,
            is_private,
            image,
        } = facts;
        let (created, size) = (self.host.call(), shape.span().len());
        let id = created.number;
        let parent = parent.and_then(|(parent, offset)| Some((self.memory(parent)?, offset)));
        let (allocation, start) =
            parent.map_or((id, 0), |(parent, offset)| (parent.allocation, parent.extent.start + offset));
        self.allocations.entry(allocation).or_insert_with(|| Allocation::new(noun, size, created)).views += 1;
        let memory = Memory {
            id,
            allocation,
            noun,
            extent: start..start + size,
            kernels_only_read,
            kernels_only_write,
            image,
            usm: None,
        };
        // The rows of an image over a buffer may lie anywhere in it, and those of one made from host memory may have gaps.
        if image.is_some() || allocation == id {
            self.track(allocation, is_unset || (image.is_none() && is_private), is_unset);
        }
        self.add_handle(Kind::Memory, address, Detail::Memory(Box::new(memory)));
        if let Some(host) = host.filter(|_| allocation == id && size > 0) {
            // An object over SVM is a second way to set its bytes.
            if let Some(shared) = self.allocation_at(host).map(|(memory, _)| memory.allocation) {
                self.track(shared, false, false);
            }
            self.add_storage(id, shape.shifted(host), Sharing::HostPtr);
        }
    }

    /// The current call has allocated memory that the program reaches by a pointer.
    pub fn allocated(&mut self, address: usize, size: usize, kind: PointerKind) {
        let has_atomics = kind == PointerKind::FineSvm { has_atomics: true };
        // A kernel may now run until the host tells it to stop.
        self.sampling.must_not_wait |= has_atomics;
        self.has_atomics |= has_atomics;
        let (sharing, usm) = match kind {
            PointerKind::CoarseSvm => (Sharing::CoarseSvm, None),
            PointerKind::FineSvm { .. } => (Sharing::FineSvm, None),
            PointerKind::Usm { kind, on_cpu } => (Sharing::Usm { kind, on_cpu }, Some(kind)),
        };
        let noun = match usm {
            None => "SVM allocation",
            Some(UsmKind::Host) => "host USM allocation",
            Some(UsmKind::Device) => "device USM allocation",
            Some(UsmKind::Shared) => "shared USM allocation",
        };
        let created = self.host.call();
        let id = created.number;
        self.freed(&(address..address + size), || None);
        self.allocations.insert(id, Allocation { views: 1, ..Allocation::new(noun, size, created) });
        let memory = Memory {
            id,
            allocation: id,
            noun,
            extent: 0..size,
            kernels_only_read: false,
            kernels_only_write: false,
            image: None,
            usm,
        };
        self.add_handle(Kind::Pointer, address, Detail::Memory(Box::new(memory)));
        self.add_storage(id, Region::linear(address, size), sharing);
        // The host may set the others by plain stores, which are not seen.
        self.track(id, sharing.is_closed(), sharing.is_closed());
    }

    /// That allocation was made with these flags, which say what kernels do with it.
    pub fn allocation_flags(&mut self, address: usize, flags: u64) {
        if let Some(Detail::Memory(memory)) =
            self.handles.get_mut(Kind::Pointer, address).map(|it| &mut it.detail)
        {
            memory.kernels_only_read = flags & clinch_sys::CL_MEM_READ_ONLY != 0;
            memory.kernels_only_write = flags & clinch_sys::CL_MEM_WRITE_ONLY != 0;
        }
    }

    /// A device takes pointers from `malloc`.
    pub fn system_svm_exists(&mut self) {
        self.has_system_svm = true;
    }

    pub(super) fn add_storage(&mut self, id: AllocationId, region: Region, sharing: Sharing) {
        let span = region.span();
        let mut aliased = false;
        for other in self.allocations_behind(&span) {
            let storage = self.allocations.get_mut(&other).and_then(|allocation| allocation.storage.as_mut());
            if let Some(storage) = storage.filter(|storage| storage.region.overlap(&region).is_some()) {
                (storage.aliased, aliased) = (true, true);
                self.drop_guards_of(other);
            }
        }
        self.drop_guards(&span);
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        allocation.storage = Some(Storage {
            region,
            sharing,
            stale: Spans::default(),
            staled_by: None,
            unfetched: false,
            dirty: None,
            freed: None,
            aliased,
            _interest: self.host.filter().insert(span.clone()),
        });
        self.storage_index.insert((span.start, id), span.clone());
        self.watch_for_loss(&span);
        if self.sampling.is_due(self.host.call().stack, self.host.age()) {
            self.guard_storage(id);
        }
    }

    pub(super) fn memory(&self, address: usize) -> Option<&Memory> {
        match &self.handles.get(Kind::Memory, address)?.detail {
            Detail::Memory(memory) => Some(memory),
            _ => None,
        }
    }

    /// The allocations whose host memory may have some of these bytes.
    pub(super) fn allocations_behind(&self, span: &Span) -> Vec<AllocationId> {
        let before = self.storage_index.range(..(span.start, 0)).rev().take(LOOK_BACK);
        let within = self.storage_index.range((span.start, 0)..(span.end.max(span.start), 0));
        before
            .chain(within)
            .filter(|(_, other)| intersect(other, span).is_some())
            .map(|((_, id), _)| *id)
            .collect()
    }

    /// The SVM or USM allocation that has this address, as a view of all of it, and where it starts.
    pub(super) fn allocation_at(&self, address: usize) -> Option<(&Memory, usize)> {
        let mut near = self.storage_index.range(..=(address, AllocationId::MAX)).rev().take(LOOK_BACK);
        near.find_map(|(&(start, id), span)| match &self.handles.get(Kind::Pointer, start)?.detail {
            Detail::Memory(memory) if memory.id == id && span.contains(&address) => Some((&**memory, start)),
            _ => None,
        })
    }

    /// How the SVM or USM at this address is shared.
    pub(super) fn sharing_at(&self, address: usize) -> Option<Sharing> {
        self.allocations.get(&self.allocation_at(address)?.0.allocation)?.sharing()
    }

    /// The program has released its last reference to one view.
    pub(super) fn view_released(&mut self, id: AllocationId, view: u64) {
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        allocation.views = allocation.views.saturating_sub(1);
        if allocation.views > 0 {
            return;
        }
        self.mapped.remove(&id);
        let is_svm = !matches!(allocation.sharing(), None | Some(Sharing::HostPtr));
        let (object, mappings) = (allocation.describe(), std::mem::take(&mut allocation.mappings));
        if let Some(mapping) = mappings.iter().find(|mapping| !is_svm && mapping.view == view) {
            self.report(released_while_mapped(object, mapping.origin, self.host.call()));
        }
        if self.allocations.get(&id).is_some_and(|allocation| allocation.storage.is_none()) {
            let host = self.host;
            mappings.iter().for_each(|mapping| self.freed(&mapping.host.span(), || Some(host.call())));
        }
        self.forget_contents_of(id);
        self.drop_guards_of(id);
        self.guard_released(id);
        self.remove_storage(id);
        if self.allocations.get(&id).is_some_and(|allocation| allocation.destructors == 0) {
            self.allocations.remove(&id);
        }
    }

    /// The allocation's host memory is no longer its own. Loans to pending commands go on.
    pub(super) fn remove_storage(&mut self, id: AllocationId) {
        if let Some(storage) = self.allocations.get(&id).and_then(|allocation| allocation.storage.as_ref()) {
            self.storage_index.remove(&(storage.region.span().start, id));
        }
    }

    /// The driver is deleting a view, so every command that used it has finished.
    pub(super) fn view_deleted(&mut self, id: AllocationId, view: u64) {
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        let through_view = |seen: &View| view == id || matches!(seen, View::Object { id, .. } if *id == view);
        let users = allocation.history.accesses().filter(|access| through_view(&access.view));
        let points: Vec<_> = users.map(|access| self.order.up_to(access.stamp)).collect();
        allocation.destructors -= 1;
        if allocation.destructors == 0 && allocation.views == 0 {
            self.allocations.remove(&id);
        }
        points.iter().for_each(|point| self.order.reach(point, Progress::Finished));
        if view == id {
            self.loans.retain(|loan| loan.allocation.as_ref().is_none_or(|allocation| allocation.id != id));
        }
        self.end_loans();
    }
}
