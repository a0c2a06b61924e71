//! Command buffers. A replay is one command that uses all that the recorded commands use.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Judge;
use super::allocations::{Allocation, AllocationId, Sharing};
use super::commands::NewCommand;
use super::device_race::add_race;
use super::kernels::{Named, Reach};
use super::objects::{Detail, Queue};
use super::uses::Use;
use crate::command::{Change, Grid, Work};
use crate::handles::Kind;
use crate::history::{AccessKind, Effect, History, View};
use crate::limits::MOST_RECORDED;
use crate::order::{Order, Point, Role};

const UNKNOWN_COMMANDS: &str = "the memory that a command buffer uses, because it is of a version of \
    `cl_khr_command_buffer` that clinch does not know, spans several queues, or was changed after its recording";

/// A recorded command.
enum Step {
    /// A copy or a fill, and the objects that its handles named then.
    Transfer(Work<'static>, SmallVec<[Named; 2]>),
    /// A launch, with the arguments that its kernel had then.
    Launch(Box<Reach>, Grid),
}

pub struct CommandBuffer {
    /// `None` once they are not all known.
    steps: Option<Vec<Step>>,
    /// Only until it is finalized, and only if its queue is out of order.
    recording: Option<Recording>,
}

/// The order among the commands of one command buffer, which is like that of a queue that nobody waits for.
struct Recording {
    order: Order,
    queue: Queue,
    sync_points: FxHashMap<u32, Point>,
    histories: FxHashMap<AllocationId, History>,
}

impl Judge {
    /// The current call does something to a command buffer. Gives whether the driver should be told.
    pub fn command_buffer_changed(&mut self, address: usize, change: Change) -> bool {
        match change {
            Change::Created { queue } => self.command_buffer_created(address, queue),
            Change::Release => return self.released(Kind::CommandBuffer, address),
            _ => self.passed(Kind::CommandBuffer, address),
        }
        match change {
            Change::Recorded { work, waits, sync_point } => self.record(address, work, waits, sync_point),
            Change::Unknown => self
                .command_buffer(address)
                .into_iter()
                .for_each(|it| (it.steps, it.recording) = (None, None)),
            Change::Finalize => self.command_buffer(address).into_iter().for_each(|it| it.recording = None),
            Change::Retain => self.retained(Kind::CommandBuffer, address),
            Change::Created { .. } | Change::Release => {}
        }
        true
    }

    fn command_buffer_created(&mut self, address: usize, queue: Option<usize>) {
        let queue = queue.and_then(|queue| self.queue(queue));
        let recording = queue.filter(|queue| !self.order.is_in_order(queue.id)).map(|queue| {
            let mut order = Order::default();
            let queue = Queue { id: order.add_queue(false), ..queue };
            Recording { order, queue, sync_points: FxHashMap::default(), histories: FxHashMap::default() }
        });
        let buffer = CommandBuffer { steps: queue.map(|_| Vec::new()), recording };
        self.add_handle(Kind::CommandBuffer, address, Detail::CommandBuffer(Box::new(buffer)));
    }

    fn command_buffer(&mut self, address: usize) -> Option<&mut CommandBuffer> {
        match &mut self.handles.get_mut(Kind::CommandBuffer, address)?.detail {
            Detail::CommandBuffer(buffer) => Some(buffer),
            _ => None,
        }
    }

    fn record(&mut self, address: usize, work: Work, waits: &[u32], sync_point: Option<u32>) {
        self.work_passed(work);
        let step = self.step(work);
        if let Some(mut recording) = self.command_buffer(address).and_then(|it| it.recording.take()) {
            let point = self.find_races(&mut recording, step.as_ref(), matches!(work, Work::Barrier), waits);
            recording.sync_points.extend(sync_point.zip(point));
            self.command_buffer(address)
                .into_iter()
                .zip([recording])
                .for_each(|(it, recording)| it.recording = Some(recording));
        }
        let Some(buffer) = self.command_buffer(address) else { return };
        buffer.steps.iter_mut().zip(step).for_each(|(steps, step)| steps.push(step));
        if buffer.steps.take_if(|steps| steps.len() > MOST_RECORDED).is_some() {
            buffer.recording = None;
        }
    }

    /// `None` for a command that uses no memory.
    fn step(&mut self, work: Work) -> Option<Step> {
        match work.to_recorded()? {
            Work::Barrier => None,
            Work::Launch { grid, .. } if grid.is_empty() => None,
            Work::Launch { kernel, grid } => {
                let reach = self.take_arguments(kernel, self.host.call())?;
                let dead: Vec<_> = reach.given.iter().filter(|given| self.is_dead(given.named)).collect();
                dead.into_iter().for_each(|given| self.stale_argument(self.host.call(), given));
                Some(Step::Launch(Box::new(reach), grid))
            }
            transfer => {
                let mut objects = SmallVec::new();
                transfer.for_each_object(|object| objects.extend(self.name(Kind::Memory, object)));
                Some(Step::Transfer(transfer, objects))
            }
        }
    }

    /// Judges a command against those that were recorded before it, and gives its place among them.
    fn find_races(
        &mut self,
        recording: &mut Recording,
        step: Option<&Step>,
        is_barrier: bool,
        waits: &[u32],
    ) -> Option<Point> {
        let Recording { order, queue, sync_points, histories } = recording;
        let waits: Vec<_> = waits.iter().filter_map(|sync_point| sync_points.get(sync_point)).collect();
        let (point, _) =
            order.submit(queue.id, if is_barrier { Role::Barrier } else { Role::Work }, &waits)?;
        let mut command = NewCommand::new(point.clone(), point.stamp()?, self.host.call(), *queue);
        if let Some(Step::Launch(reach, _)) = step {
            command.kernel = Some(reach.name);
        }
        let transfer = |(target, effect)| {
            let (memory, region) = self.resolve(target)?;
            Some(Use { region, ..Use::whole(&memory, effect, AccessKind::Transfer) })
        };
        let uses: Vec<_> = match step {
            Some(Step::Launch(reach, grid)) => {
                reach.given.iter().filter_map(|it| self.use_of(it, *grid)).collect()
            }
            Some(&Step::Transfer(Work::Copy { from, to }, _)) => {
                [(from, Effect::Read), (to, Effect::Write)].into_iter().filter_map(transfer).collect()
            }
            Some(&Step::Transfer(Work::Fill { target, .. }, _)) => {
                Vec::from_iter(transfer((target, Effect::Write)))
            }
            _ => Vec::new(),
        };
        for usage in uses {
            let allocation = self.allocations.get(&usage.memory.allocation);
            let view = match allocation.and_then(Allocation::sharing) {
                None | Some(Sharing::HostPtr) => {
                    View::Object { id: usage.memory.id, extent: usage.memory.extent }
                }
                Some(Sharing::FineSvm | Sharing::Usm { .. }) if usage.kind == AccessKind::Kernel => continue,
                Some(_) => View::Pointer,
            };
            let access = command.access(usage.region, view, usage.effect, usage.kind);
            for conflict in
                histories.entry(usage.memory.allocation).or_default().record(order, &point, access)
            {
                add_race(&mut command, &conflict, usage.effect, usage.kind, allocation);
            }
        }
        command.findings.into_iter().for_each(|(finding, _)| self.report(finding));
        Some(point)
    }

    pub(super) fn replay(&mut self, command: &mut NewCommand, address: usize) {
        let Some(mut steps) = self.command_buffer(address).and_then(|buffer| buffer.steps.take()) else {
            self.unchecked(UNKNOWN_COMMANDS, Some(command.origin));
            return self.run_opaque(command.stamp);
        };
        // A command buffer keeps its objects alive, so the program may have released them. Nothing else can use those.
        for step in &mut steps {
            match step {
                Step::Transfer(work, objects) if !objects.iter().any(|&it| self.is_dead(it)) => {
                    self.apply(command, *work)
                }
                Step::Transfer(..) => {}
                Step::Launch(reach, grid) => {
                    reach.given.retain(|it| it.named.kind == Kind::Pointer || !self.is_dead(it.named));
                    self.use_reach(command, reach, *grid);
                }
            }
        }
        if let Some(buffer) = self.command_buffer(address) {
            buffer.steps = Some(steps);
        }
    }
}
