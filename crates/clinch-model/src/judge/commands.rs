//! The path of every command: judged before the driver sees it, and confirmed once the driver has taken it.

use std::sync::Arc;
use std::time::Duration;

use clinch_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
use smallvec::SmallVec;

use super::Judge;
use super::allocations::AllocationId;
use super::callbacks::Evidence;
use super::objects::{Detail, Event, Queue};
use super::trials::Seen;
use crate::command::{Command, Targets, Work};
use crate::flushes::Link;
use crate::handles::Kind;
use crate::history::{Access, AccessKind, Effect, View};
use crate::order::{Point, Progress, Role, Stamp, Undo};
use crate::region::Region;
use crate::undecided::Side;
use crate::{Finding, Origin};

/// Whether a command really completed inside the call that enqueued it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    /// It did.
    Yes,
    /// It may still be running.
    No,
    /// It took so long that it may be waiting for the host.
    TimedOut,
}

/// A command that is on its way to the driver.
pub struct NewCommand {
    pub(super) point: Point,
    /// Whether the caller should wait for the command before the enqueue returns, and then call
    /// [`Judge::leave_guards`]. From then on the driver has no use for its host memory, so any touch is the program's.
    pub completes_early: bool,
    /// How long that took.
    pub waited: Duration,
    pub(super) stamp: Stamp,
    pub(super) origin: Origin,
    pub(super) queue: Queue,
    pub(super) blocking: bool,
    /// The name of the kernel whose uses are being judged.
    pub(super) kernel: Option<&'static str>,
    /// Findings that count if the driver takes the command, with the pair that a user event might still order.
    pub(super) findings: Vec<(Finding, Option<[Side; 2]>)>,
    pub(super) allocations: SmallVec<[AllocationId; 6]>,
    /// Whether it leaves host memory to guard.
    pub(super) leaves_guards: bool,
    /// Whether that memory is to be watched closely.
    pub(super) closely: bool,
    undo: Undo,
    /// For a launch: what its trial saw it do to each object.
    pub(super) seen: Option<Arc<[Seen]>>,
}

impl NewCommand {
    #[inline(always)]
    pub(super) fn new(point: Point, stamp: Stamp, origin: Origin, queue: Queue) -> NewCommand {
        NewCommand {
            point,
            completes_early: false,
            waited: Duration::ZERO,
            stamp,
            origin,
            queue,
            blocking: false,
            kernel: None,
            findings: Vec::new(),
            allocations: SmallVec::new(),
            leaves_guards: false,
            closely: false,
            undo: Undo::default(),
            seen: None,
        }
    }

    pub(super) fn side(&self) -> Side {
        Side { stamp: self.stamp, blockers: self.point.blockers().clone(), still_mapped: false }
    }

    pub(super) fn access(&self, region: Region, view: View, effect: Effect, kind: AccessKind) -> Access {
        let NewCommand { stamp, origin, .. } = *self;
        Access {
            stamp,
            blockers: self.point.blockers().clone(),
            origin,
            kernel: self.kernel.filter(|_| kind == AccessKind::Kernel),
            device: self.queue.device,
            region,
            view,
            effect,
            kind,
            written: None,
        }
    }
}

impl Judge {
    /// Judges a command that is about to go to the driver, and puts it in `slot` unless its queue is unknown.
    pub fn begin(&mut self, request: &Command, slot: &mut Option<NewCommand>) {
        let origin = self.host.call();
        // A command buffer keeps its queue alive, so the program may have released that.
        let is_replay = matches!(request.work, Work::Replay { .. });
        self.entered((!is_replay).then_some((Kind::Queue, request.queue)));
        self.work_passed(request.work);
        request.waits.iter().for_each(|&event| self.passed(Kind::Event, event));
        *slot = self.submit(request, origin);
        let Some(command) = slot else {
            // One that was released, or is null, has its own finding.
            if request.queue != 0 && self.queue(request.queue).is_none() {
                self.give_up_on_order();
                self.unchecked("a queue was made by an extension, so races are not looked for", None);
            } else if is_replay {
                self.give_up_on_order();
                self.unchecked(
                    "a command buffer is replayed on a released queue, so races are not looked for",
                    None,
                );
            }
            return;
        };
        if self.trials.is_some() {
            command.seen = self.take_seen(origin);
        }
        self.check_bounds(command, request.work);
        self.apply(command, request.work);
        if self.order.is_blocked(command.point.blockers()) {
            self.command_blocked(command, request);
        }
        command.closely = command.leaves_guards && self.sampling.is_due(origin.stack, self.host.age());
        command.completes_early = command.closely && !request.blocking && self.can_complete_early(command);
        if command.completes_early {
            self.hash_arguments(command);
        }
        if request.blocking {
            self.wait_begins(&command.point, &[command.queue.id]);
        }
    }

    /// The program passes the handles and the bytes that describe some work to the current call.
    #[inline]
    pub(super) fn work_passed(&mut self, work: Work) {
        work.for_each_object(|object| self.passed(Kind::Memory, object));
        match work {
            Work::Launch { kernel, .. } => self.passed(Kind::Kernel, kernel),
            Work::Fill { pattern, .. } => self.read_by_call(pattern),
            Work::Replay { buffer } => self.passed(Kind::CommandBuffer, buffer),
            _ => {}
        }
    }

    /// Judges what a command does, and remembers it.
    #[inline]
    pub(super) fn apply(&mut self, command: &mut NewCommand, work: Work) {
        let write = (Effect::Write, AccessKind::Transfer);
        match work {
            Work::Marker | Work::Barrier => {}
            Work::Copy { from: target, .. } | Work::Fill { target, .. } if target.is_empty() => {}
            Work::Copy { from, to } => self.copy(command, from, to),
            Work::Fill { target, .. } => self.use_each(command, [target], write, true),
            Work::Migrate { targets: Targets::One(target), discards: false } => self.hint(command, target),
            // These conflict as a write does, but change nothing.
            Work::Migrate { targets, .. } => self.use_each(command, targets.iter(), write, false),
            Work::Share { objects } => self.use_each(command, Targets::Objects(objects).iter(), write, false),
            Work::Launch { grid, .. } if grid.is_empty() => {}
            Work::Launch { kernel, grid } => {
                if let Some(reach) = self.take_arguments(kernel, command.origin) {
                    if reach.given.iter().any(|given| given.parameter.has_padding) {
                        self.check_elements(command, kernel, &reach, grid);
                    }
                    self.use_reach(command, &reach, grid);
                }
            }
            Work::Native { objects, words } => {
                self.register(Evidence::Reached(command.point.predecessors(), Progress::Finished), None);
                self.lend_pointees(command, words);
                self.run_opaque(command.stamp);
                self.use_each(
                    command,
                    Targets::Objects(objects).iter(),
                    (Effect::MayWrite, AccessKind::Kernel),
                    true,
                );
            }
            Work::Replay { buffer } => self.replay(command, buffer),
            Work::Map { target, intent } => self.begin_map(command, target, intent),
            Work::Unmap { object, pointer } => self.begin_unmap(command, object, pointer),
            Work::Free { pointers, by_driver } => {
                if !by_driver {
                    self.register(Evidence::Reached(command.point.clone(), Progress::Finished), None);
                }
                pointers.iter().for_each(|&pointer| self.svm_freed_by(command, pointer, by_driver));
            }
        }
    }

    #[inline(always)]
    pub(super) fn submit(&mut self, request: &Command, origin: Origin) -> Option<NewCommand> {
        let queue = self.queue(request.queue)?;
        let role = match request.work {
            Work::Marker => Role::Marker,
            Work::Barrier => Role::Barrier,
            _ => Role::Work,
        };
        let (mut points, mut origins) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 4]>::new());
        for handle in request.waits.iter().filter_map(|&event| self.handles.get(Kind::Event, event)) {
            if let Detail::Event(event) = &handle.detail {
                points.push(&event.point);
                origins.push(&handle.created);
            }
        }
        let (point, undo) = self.order.submit(queue.id, role, &points)?;
        let stamp = point.stamp()?;
        self.flushes.submitted(stamp);
        for (producer, produced) in
            points.iter().zip(origins).filter_map(|(point, origin)| Some((point.stamp()?, *origin)))
        {
            self.flushes
                .waits(&self.order, Link { producer: (producer, produced), consumer: (stamp, origin) });
        }
        Some(NewCommand { blocking: request.blocking, undo, ..NewCommand::new(point, stamp, origin, queue) })
    }

    /// Whether the command is sure to complete without any more help from the program.
    pub(super) fn can_complete_early(&self, command: &NewCommand) -> bool {
        !self.sampling.must_not_wait
            && !self.order_is_unknown
            && self.opaque.is_empty()
            && self.host.callback().is_none()
            && !self.order.is_blocked(command.point.blockers())
            && (command.queue.on_cpu || self.flushes.blocking(&self.order, &command.point).is_none())
    }

    /// The driver refused the command with this status, or gave up on it because something before it failed.
    pub fn refused(&mut self, command: &mut NewCommand, work: Work, status: i32) {
        let (stamp, origin) = (command.stamp, command.origin);
        self.explain_refusal(work, status);
        self.overrun_refused();
        self.forget_blocked_command(origin);
        self.callback_is_over(origin.number);
        self.remove_guards(false, |guard| guard.origin == origin);
        match work {
            Work::Free { pointers, by_driver: true } => {
                pointers.iter().for_each(|&pointer| self.retained(Kind::Pointer, pointer));
            }
            Work::Launch { kernel, grid } => self.launch_failed(kernel, grid, status),
            Work::Copy { from: target, .. } | Work::Fill { target, .. } | Work::Map { target, .. }
                if target.is_empty() =>
            {
                self.failed_harmlessly(status);
            }
            _ => {}
        }
        self.opaque.retain(|&opaque| opaque != stamp);
        self.indirect.forget(|launch| launch == stamp);
        for id in &command.allocations {
            self.allocations
                .entry(*id)
                .and_modify(|allocation| allocation.history.forget(|access| access.stamp == stamp));
        }
        self.host_history.forget(|access| access.stamp == stamp);
        self.loans.retain(|loan| loan.stamp != stamp);
        self.order.withdraw(stamp, std::mem::take(&mut command.undo));
        if command.blocking {
            let waited = status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
            self.wait_ends(waited.then_some(&command.point));
        }
    }

    /// The driver took the command, and gave the program this event and, for a map, this address and these pitches.
    pub fn accepted(
        &mut self,
        command: &mut NewCommand,
        work: Work,
        event: Option<usize>,
        mapped: (usize, [usize; 2]),
    ) {
        if let Some(address) = event {
            let event = Event { point: command.point.clone(), user_event: None, idle_polls: 0 };
            self.handles.create(Kind::Event, address, command.origin, self.commands, Detail::Event(event));
        }
        while !command.findings.is_empty() {
            let (finding, pair) = command.findings.remove(0);
            let certain = match pair {
                Some(_) if self.order_is_unknown => None,
                // Its user events were set during the call, so whatever the host had finished by then may come first.
                Some([earlier, _]) if command.blocking && *command.point.blockers() != Default::default() => {
                    (!earlier.is_over(&self.order) && !earlier.still_mapped).then_some(finding)
                }
                Some(pair) => self.undecided.decide(&self.order, pair, finding),
                None => Some(finding),
            };
            certain.into_iter().for_each(|finding| self.report(finding));
        }
        match work {
            Work::Launch { kernel, grid } => self.launch_succeeded(kernel, grid),
            Work::Map { target, intent } => {
                self.finish_map(command, target, intent, target.mapped_at(mapped.0, mapped.1))
            }
            Work::Unmap { object, pointer } => self.finish_unmap(command, object, pointer),
            _ => {}
        }
        if self.trials.is_some() {
            self.track_contents(command, work);
            self.note_crashing_launch(command);
        }
        self.overrun_accepted();
        self.commands += 1;
        if command.blocking {
            self.wait_ends(Some(&command.point));
        } else if !matches!(work, Work::Marker | Work::Barrier) {
            self.pending.add(&self.order, command.stamp, command.origin);
        }
        if command.leaves_guards && !command.completes_early {
            self.leave_guards(command, if command.blocking { Completion::Yes } else { Completion::No });
        }
    }

    /// A pending command may touch any host memory, so none can be guarded until it has finished.
    pub(super) fn run_opaque(&mut self, stamp: Stamp) {
        self.forget_contents();
        self.drop_all_guards();
        if self.order.is_in_order(stamp.queue()) {
            self.opaque.retain(|earlier| earlier.queue() != stamp.queue());
        }
        self.opaque.push(stamp);
    }

    /// The program may now order and wait for commands in ways that are not seen.
    pub fn give_up_on_order(&mut self) {
        self.order_is_unknown = true;
        self.forget_contents();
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
