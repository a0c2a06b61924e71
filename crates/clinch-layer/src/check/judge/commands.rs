//! The path of every command: judged before the driver sees it, and confirmed once the driver has taken it.

use std::time::Duration;

use clinch_model::flushes::Link;
use clinch_model::handles::Kind;
use clinch_model::history::{Access, Effect, Means, View};
use clinch_model::order::{Point, Progress, Receipt, Role, Stamp};
use clinch_model::region::Region;
use clinch_model::suspects::Party;
use clinch_model::{Finding, Notice, Origin};
use smallvec::SmallVec;

use super::loans::Purpose;
use super::mappings::MapIntent;
use super::misuse::Grid;
use super::objects::{Event, Queue};
use super::stores::{Memory, Sharing, StoreId};
use super::{Checker, Detail};
use crate::channel;
use crate::check::settle::Settled;
use crate::check::thread::{self, here};

/// Some bytes that a command names.
#[derive(Clone, Copy)]
pub enum Target {
    /// Bytes of a buffer.
    Buffer(usize, Region),
    /// Pixels of an image: origin and size.
    Pixels(usize, [usize; 3], [usize; 3]),
    /// All of a memory object.
    Whole(usize),
    /// Host memory, or SVM.
    Host(Region),
    /// Host memory that holds pixels of an image.
    HostPixels { image: usize, start: usize, size: [usize; 3], pitches: [usize; 2] },
    /// All of the SVM allocation that has this address.
    Svm(usize),
}

impl Target {
    fn is_empty(self) -> bool {
        match self {
            Target::Buffer(_, region) | Target::Host(region) => region.is_empty(),
            Target::Pixels(_, _, size) | Target::HostPixels { size, .. } => size.contains(&0),
            Target::Whole(_) | Target::Svm(_) => false,
        }
    }
}

/// What a command does.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// A marker or barrier.
    Nothing(Role),
    Copy {
        from: Target,
        to: Target,
    },
    Fill(Target),
    /// Moves objects between devices. It conflicts like a write, but changes nothing.
    Migrate(&'a [Target]),
    Launch {
        kernel: usize,
        grid: Grid,
    },
    /// Runs code that may touch these objects, and any host memory. It is given these words.
    Wild(&'a [Target], &'a [usize]),
    Map(Target, MapIntent),
    Unmap {
        object: Option<usize>,
        pointer: usize,
    },
    /// `by_driver` unless a callback of the program does the freeing.
    FreeSvm {
        pointers: &'a [usize],
        by_driver: bool,
    },
}

pub struct Request<'a> {
    pub queue: usize,
    pub waits: &'a [usize],
    pub blocking: bool,
    pub work: Work<'a>,
}

/// A command that is on its way to the driver.
pub struct Started {
    pub point: Point,
    /// Whether the command should really complete before its call returns.
    pub wants_settling: bool,
    /// How long that took.
    pub settling: Duration,
    pub(super) stamp: Stamp,
    pub(super) origin: Origin,
    pub(super) queue: Queue,
    pub(super) blocking: bool,
    /// Findings that count if the driver takes the command, with the pair that a user event might still order.
    pub(super) findings: Vec<(Finding, Option<[Party; 2]>)>,
    pub(super) stores: SmallVec<[StoreId; 6]>,
    /// Whether it leaves host memory to guard.
    pub(super) leaves_guards: bool,
    /// Whether those guards get the dear means.
    pub(super) close: bool,
    receipt: Receipt,
}

impl Started {
    pub(super) fn party(&self) -> Party {
        Party { stamp: self.stamp, gates: self.point.gates().clone(), still_mapped: false }
    }

    pub(super) fn access(&self, region: Region, view: View, effect: Effect, means: Means) -> Access {
        let Started { stamp, origin, .. } = *self;
        Access {
            stamp,
            gates: self.point.gates().clone(),
            origin,
            device: self.queue.device,
            region,
            view,
            effect,
            means,
        }
    }
}

/// One use of a store by a command.
#[derive(Clone)]
pub(super) struct Use {
    pub memory: Memory,
    /// Offsets into the store.
    pub region: Region,
    pub effect: Effect,
    pub means: Means,
    /// Whether it changes contents that the host has a copy of.
    pub stales: bool,
}

impl Use {
    pub fn whole(memory: &Memory, effect: Effect, means: Means) -> Use {
        let region = memory.extent.clone().into();
        Use { memory: memory.clone(), region, effect, means, stales: effect > Effect::Read }
    }
}

impl Checker {
    /// Judges a command, and puts it in `slot` unless its queue is unknown.
    pub fn begin(&mut self, request: &Request, slot: &mut Option<Started>) {
        let origin = here();
        if let Work::Launch { kernel, .. } = request.work {
            self.entered([(Kind::Queue, request.queue), (Kind::Kernel, kernel)]);
        }
        request.waits.iter().for_each(|&event| self.passed(Kind::Event, event));
        *slot = self.submit(request, origin);
        let Some(command) = slot else {
            // One that was released, or is null, has its own finding.
            if request.queue != 0 && self.queue(request.queue).is_none() {
                self.lose_track();
                channel::notice(Notice::unchecked(
                    "a queue was made by an extension, so races are not looked for",
                ));
            }
            return;
        };
        match request.work {
            Work::Nothing(_) => {}
            Work::Copy { from: target, .. } | Work::Fill(target) if target.is_empty() => {}
            Work::Copy { from, to } => self.copy(command, from, to),
            Work::Fill(target) => self.use_each(command, &[target], Effect::Write, Means::Transfer, true),
            Work::Migrate(targets) => self.use_each(command, targets, Effect::Write, Means::Transfer, false),
            Work::Launch { grid, .. } if grid.is_empty() => {}
            Work::Launch { kernel, .. } => self.launch(command, kernel),
            Work::Wild(targets, words) => {
                self.lend_pointees(command, words);
                self.run_wild(command.stamp);
                self.use_each(command, targets, Effect::MayWrite, Means::Kernel, true);
            }
            Work::Map(target, intent) => self.begin_map(command, target, intent),
            Work::Unmap { object, pointer } => self.begin_unmap(command, object, pointer),
            Work::FreeSvm { pointers, by_driver } => {
                pointers.iter().for_each(|&pointer| self.svm_freed_by(command, pointer, by_driver));
            }
        }
        if self.order.is_held(command.point.gates()) {
            self.held_back(command, request);
        }
        command.close = command.leaves_guards && self.attention.is_due(origin.stack);
        command.wants_settling = command.close && !request.blocking && self.can_settle(command);
        if request.blocking {
            self.wait_begins(&command.point, &[command.queue.id]);
        }
    }

    #[inline(always)]
    fn submit(&mut self, request: &Request, origin: Origin) -> Option<Started> {
        let queue = self.queue(request.queue)?;
        let role = match request.work {
            Work::Nothing(role) => role,
            _ => Role::Work,
        };
        let (mut points, mut origins) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 4]>::new());
        for handle in request.waits.iter().filter_map(|&event| self.handles.get(Kind::Event, event)) {
            if let Detail::Event(event) = &handle.detail {
                points.push(&event.point);
                origins.push(&handle.created);
            }
        }
        let (point, receipt) = self.order.submit(queue.id, role, &points)?;
        let stamp = point.stamp()?;
        self.flushes.submitted(stamp);
        for (producer, produced) in
            points.iter().zip(origins).filter_map(|(point, origin)| Some((point.stamp()?, *origin)))
        {
            self.flushes
                .waits(&self.order, Link { producer: (producer, produced), consumer: (stamp, origin) });
        }
        Some(Started {
            point,
            wants_settling: false,
            settling: Duration::ZERO,
            stamp,
            origin,
            queue,
            blocking: request.blocking,
            findings: Vec::new(),
            stores: SmallVec::new(),
            leaves_guards: false,
            close: false,
            receipt,
        })
    }

    /// Whether the command is sure to complete without any more help from the program.
    fn can_settle(&self, command: &Started) -> bool {
        self.attention.may_settle
            && !self.order_is_unknown
            && self.wild.is_empty()
            && thread::callback().is_none()
            && !self.order.is_held(command.point.gates())
            && (command.queue.on_cpu || self.flushes.blocking(&self.order, &command.point).is_none())
    }

    /// The driver refused the command with this status, or gave up on it because something before it failed.
    pub fn refused(&mut self, command: &mut Started, work: Work, status: i32) {
        let (stamp, origin) = (command.stamp, command.origin);
        self.never_held_back(origin);
        self.remove_guards(false, |guard| guard.origin == origin);
        match work {
            Work::FreeSvm { pointers, by_driver: true } => {
                pointers.iter().for_each(|&pointer| self.retained(Kind::Svm, pointer));
            }
            Work::Launch { kernel, grid } => self.launch_failed(kernel, grid, status),
            Work::Copy { from: target, .. } | Work::Fill(target) | Work::Map(target, _)
                if target.is_empty() =>
            {
                self.failed_harmlessly(status);
            }
            _ => {}
        }
        self.wild.retain(|&wild| wild != stamp);
        for id in &command.stores {
            self.stores.entry(*id).and_modify(|store| store.history.forget(|access| access.stamp == stamp));
        }
        self.host_history.forget(|access| access.stamp == stamp);
        self.loans.retain(|loan| loan.stamp != stamp);
        self.order.withdraw(stamp, std::mem::take(&mut command.receipt));
        if command.blocking {
            let waited = status == clinch_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
            self.wait_ends(waited.then_some(&command.point));
        }
    }

    /// The driver took the command, and gave the program this event and, for a map, this memory.
    pub fn accepted(
        &mut self,
        command: &mut Started,
        work: Work,
        event: Option<usize>,
        mapped: Option<Target>,
    ) {
        if let Some(address) = event {
            let event = Event { point: command.point.clone(), gate: None, idle_polls: 0 };
            self.handles.create(Kind::Event, address, command.origin, Detail::Event(event));
        }
        while !command.findings.is_empty() {
            let (finding, pair) = command.findings.remove(0);
            let certain = match pair {
                Some(_) if self.order_is_unknown => None,
                // Its gates opened while it blocked, so whatever the host had finished by then may come first.
                Some([earlier, _]) if command.blocking && *command.point.gates() != Default::default() => {
                    (!earlier.is_over(&self.order) && !earlier.still_mapped).then_some(finding)
                }
                Some(pair) => self.suspects.accuse(&self.order, pair, finding),
                None => Some(finding),
            };
            certain.into_iter().for_each(|finding| self.report(finding));
        }
        match work {
            Work::Launch { kernel, grid } => self.launch_succeeded(kernel, grid),
            Work::Map(target, intent) => self.finish_map(command, target, intent, mapped),
            Work::Unmap { object, pointer } => self.finish_unmap(command, object, pointer),
            _ => {}
        }
        self.misuse.commands += 1;
        if command.blocking {
            self.wait_ends(Some(&command.point));
        } else if !matches!(work, Work::Nothing(_)) {
            self.unwaited.add(&self.order, command.stamp, command.origin);
        }
        if command.leaves_guards && !command.wants_settling {
            self.leave_guards(command, if command.blocking { Settled::Yes } else { Settled::No });
        }
    }

    /// The offsets that a target names, with the view that they are seen through.
    pub(super) fn resolve(&mut self, target: Target) -> Option<(Memory, Region)> {
        let (memory, region) = match target {
            Target::Buffer(address, region) => (self.memory(address)?, region),
            Target::Pixels(address, origin, size) => {
                let memory = self.memory(address)?;
                (memory, memory.image.map(|image| image.bytes(0, origin, size, image.pitches))?)
            }
            Target::Whole(address) => {
                self.passed(Kind::Memory, address);
                self.memory(address).map(|memory| (memory, Region::linear(0, memory.extent.len())))?
            }
            Target::Svm(address) => {
                self.svm_at(address).map(|(memory, _)| (memory, memory.extent.clone().into()))?
            }
            Target::Host(region) => {
                let (memory, start) = self.svm_at(region.span().start)?;
                (memory, Region::linear(region.span().start - start, region.span().len()))
            }
            Target::HostPixels { .. } => return None,
        };
        Some((memory.clone(), region.shifted(memory.extent.start)))
    }

    /// The addresses that a target names, if it is host memory.
    pub(super) fn host_region(&self, target: Target) -> Option<Region> {
        match target {
            Target::Host(region) => Some(region),
            Target::HostPixels { image, start, size, pitches } => {
                Some(self.memory(image)?.image?.bytes(start, [0; 3], size, pitches))
            }
            _ => None,
        }
        .filter(|region| !region.is_empty() && region.span().start != 0)
    }

    fn use_each(
        &mut self,
        command: &mut Started,
        targets: &[Target],
        effect: Effect,
        means: Means,
        stales: bool,
    ) {
        for &target in targets {
            let is_fine = |memory: &Memory| {
                self.stores.get(&memory.store).and_then(|it| it.sharing()) == Some(Sharing::FineSvm)
            };
            let fills_fine_svm = stales
                && matches!(target, Target::Host(region) if self.svm_at(region.span().start).is_some_and(|it| is_fine(it.0)));
            if let Some((memory, region)) = self.resolve(target).filter(|_| !fills_fine_svm) {
                self.use_store(command, Use { memory, region, effect, means, stales });
            } else if let Some(region) = self.host_region(target).filter(|_| stales) {
                self.lend(command, region, Purpose::Destination);
            }
        }
    }

    fn copy(&mut self, command: &mut Started, from: Target, to: Target) {
        let host = self.host_region(from).or(self.host_region(to));
        for (target, effect, purpose) in
            [(from, Effect::Read, Purpose::Source), (to, Effect::Write, Purpose::Destination)]
        {
            let (region, resolved) = (self.host_region(target), self.resolve(target));
            let store = resolved.as_ref().and_then(|(memory, _)| self.stores.get(&memory.store));
            let unmapped_svm =
                store.is_some_and(|it| it.sharing() == Some(Sharing::CoarseSvm) && it.mappings.is_empty());
            match (region, resolved) {
                // SVM that the host may touch is lent like any other host memory.
                (Some(region), _) if !unmapped_svm => self.lend(command, region, purpose),
                (_, Some((memory, region))) => {
                    let in_place = host.is_some_and(|host| self.synchronises(memory.store, region, host));
                    let stales = effect == Effect::Write && !in_place;
                    self.use_store(command, Use { memory, region, effect, means: Means::Transfer, stales });
                }
                _ => {}
            }
        }
    }

    /// Whether a transfer is between a `CL_MEM_USE_HOST_PTR` object and its own memory, which brings them in step.
    fn synchronises(&mut self, id: StoreId, offsets: Region, host: Region) -> bool {
        let backing = self.stores.get_mut(&id).and_then(|store| store.backing.as_mut());
        let start = host.span().start.wrapping_sub(offsets.span().start);
        let own = |backing: &&mut super::stores::Backing| backing.region.span().start == start;
        let Some(backing) = backing.filter(own).filter(|it| it.sharing == Sharing::HostPtr) else {
            return false;
        };
        backing.stale.remove(&host.span());
        self.drop_guards_of(id);
        self.stores.entry(id).and_modify(|store| store.backing.iter_mut().for_each(|it| it.dirty = None));
        true
    }

    /// Judges one use of a store, and remembers it.
    pub(super) fn use_store(&mut self, command: &mut Started, usage: Use) {
        let id = usage.memory.store;
        let Some(store) = self.stores.get_mut(&id) else { return };
        command.stores.push(id);
        store.used = true;
        store.written |= usage.stales;
        if !matches!(usage.means, Means::Map | Means::Unmap)
            && let Some(finding) =
                store.dropped_write.take().filter(|_| usage.means == Means::Kernel || !usage.stales)
        {
            command
                .findings
                .push((finding.site(command.origin.site("used", "this may never see the data")), None));
        }
        let (guarded, sharing, mapped) = (store.guarded, store.sharing(), !store.mappings.is_empty());
        if matches!(sharing, None | Some(Sharing::HostPtr)) {
            let view = View::Object { id: usage.memory.id, extent: usage.memory.extent.clone() };
            let access = command.access(usage.region, view, usage.effect, usage.means);
            for conflict in store.history.record(&self.order, &command.point, access) {
                super::races::accuse(command, &conflict, usage.effect, usage.means, Some(store));
            }
        }
        if mapped && sharing != Some(Sharing::FineSvm) && !matches!(usage.means, Means::Map | Means::Unmap) {
            self.used_while_mapped(command, &usage);
        }
        if guarded {
            command.leaves_guards |= self.yield_store(id);
        }
        if sharing.is_some() {
            self.use_backing(command, &usage);
        }
    }

    /// A pending command may touch any host memory, so none can be guarded until it has finished.
    pub(super) fn run_wild(&mut self, stamp: Stamp) {
        self.drop_all_guards();
        if self.order.is_in_order(stamp.queue()) {
            self.wild.retain(|earlier| earlier.queue() != stamp.queue());
        }
        self.wild.push(stamp);
    }

    /// The program may now order and wait for commands in ways that are not seen.
    pub fn lose_track(&mut self) {
        self.order_is_unknown = true;
        self.created_unseen(None);
        self.assume_all_finished();
    }

    pub(super) fn assume_all_finished(&mut self) {
        self.drop_all_guards();
        for queue in self.order.queues().collect::<Vec<_>>() {
            self.order.reach(&self.order.end_of(queue), Progress::Finished);
        }
        self.end_loans();
    }
}
