//! Which launches get a [trial](crate::trial), with what, and what becomes of its verdict.
//!
//! The *shape* of a launch is its kernel, its grid, and the sizes, flags and state of its memory. Each new shape is tried.
//! Launches that repeat one are sampled.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Judge;
use super::allocations::{AllocationId, Memory, Sharing};
use super::contents::Contents;
use super::kernel_out_of_bounds::Crash;
use super::kernels::{Given, NO_INDEX, Signature};
use super::objects::{Detail, describe};
use crate::command::{Command, Grid, Image, Work};
use crate::handles::Kind;
use crate::limits::{
    FIRST_EQUAL_REPEATS, FIRST_REPEATS, LITTLE_MEMORY, MOST_SHAPES, REPEAT_SHARE, SURE_VALUES,
};
use crate::order::Point;
use crate::region::{Region, Spans};
use crate::trial::{Argument, Block, Form, Launch, Verdict};
use crate::{Finding, Notice, Object, Origin, Record, Rule, Severity};

const SAMPLED: &str =
    "launches that repeat an earlier kernel, grid and set of sizes, of which only a sample is tried";
const NO_READS: &str = "reads outside a kernel's memory that change no result, which are seen only where a CPU runs the \
    kernel on clinch's own pages";
const VARIES: &str =
    "whether junk affects the results of a kernel that vary from run to run, as they may with atomics";

/// What a trial saw a kernel do to one object.
#[derive(Clone)]
pub struct Seen {
    pub view: u64,
    pub wrote: Option<bool>,
    /// The bytes that changed, if any are known.
    pub changed: Option<Arc<Spans>>,
}

/// The launches of one shape so far.
#[derive(Default)]
struct Shape {
    trials: u32,
    /// For each block: whether every trial saw it left alone.
    only_read: Vec<bool>,
    /// A hash of the values that the latest trial had.
    values: u64,
    /// How long it took.
    cost: Duration,
}

#[derive(Default)]
pub struct Trials {
    pub(super) contents: FxHashMap<AllocationId, Contents>,
    /// Findings about results that the host has yet to see, by the launch that each is about.
    pub(super) unseen_results: FxHashMap<u64, Finding>,
    shapes: FxHashMap<u64, Shape>,
    /// The kernels, by build and name, whose trials have failed in a way that would only repeat.
    hopeless: Vec<(u64, String)>,
    pub(super) crash: Option<Crash>,
    spent_on_repeats: Duration,
    /// For each launch that is about to begin, by its call's number: what is known of it.
    upcoming: FxHashMap<u64, Arc<[Seen]>>,
    /// The calls in progress whose trials have already brought [`Contents`] up to date.
    pub(super) tracked: Vec<u64>,
}

/// Where the bytes of a block are to be copied from.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Source {
    /// The buffer with this handle.
    Buffer(usize),
    /// The image with this handle.
    Image(usize, Image),
    /// The allocation at `address`, which `is_usm` or else SVM.
    Pointer { address: usize, is_usm: bool },
}

/// A launch that is to be tried.
pub struct Plan {
    /// What the trial process needs to know. The form of an image is left for the caller to fill in.
    pub launch: Launch,
    /// One for each block.
    pub sources: Vec<Source>,
    /// The handle of each sampler, with the index of its argument, whose value is left for the caller too.
    pub samplers: Vec<(usize, usize)>,
    /// The bytes of all the program's objects together.
    pub bytes_in_use: usize,
    /// Its kernel.
    pub signature: Arc<Signature>,
    /// The first argument that names each block, with the object.
    pub(super) given: Vec<(Given, Memory, Object)>,
    pub(super) origin: Origin,
    shape: u64,
    values: u64,
    /// Whether it is paid for from the allowance for repeats.
    is_optional: bool,
    began: Duration,
}

impl Plan {
    /// What reports call the parameter that names a block.
    pub(super) fn parameter(&self, block: usize) -> String {
        self.signature.parameter_name(self.given[block].0.index)
    }

    /// A finding about what the kernel does to a block. `deed` follows the kernel's name.
    pub(super) fn finding(&self, rule: Rule, severity: Severity, block: usize, deed: String) -> Finding {
        let (given, _, object) = &self.given[block];
        Finding::new(rule, severity, format!("`{}` {deed}", self.launch.kernel))
            .site(given.set.site("set", format!("{} is set here", self.parameter(block))))
            .site(self.origin.site("launched", format!("launched here with {}", self.launch.grid)))
            .object(object.clone())
    }
}

impl Judge {
    /// From now on launches are tried.
    pub fn start_trials(&mut self) {
        self.trials = Some(Box::default());
    }

    /// The driver has accepted this value for an argument. `None` if a trial cannot repeat it.
    pub fn value_set(&mut self, kernel: usize, index: usize, value: Option<Argument>) {
        if let Some(kernel) = self.kernel(kernel).filter(|kernel| index < kernel.arguments.len()) {
            kernel.values.resize(kernel.arguments.len(), None);
            kernel.values[index] = value;
        }
    }

    /// Says that a kernel is not tried. `reason` follows "because".
    fn not_tried(&mut self, kernel: &str, reason: &str) {
        let notice = Notice::unchecked(format!("what `{kernel}` does to memory, because {reason}"));
        self.host.send(Record::Notice(notice.at(self.host.call().site("launched", ""))));
    }

    /// The current call is about to enqueue this. Gives the trial that is to come first, if any. The caller then copies
    /// the blocks through the same queue, and calls [`tried`](Self::tried) or [`trial_failed`](Self::trial_failed).
    pub fn plan_trial(&mut self, request: &Command) -> Option<Plan> {
        let (kernel, grid) = match request.work {
            Work::Launch { kernel, grid } if !grid.is_empty() => (kernel, grid),
            Work::Replay { .. } => {
                self.unchecked("what the kernels of a command buffer do to memory", Some(self.host.call()));
                return None;
            }
            _ => return None,
        };
        let signature = self.kernel(kernel)?.signature.clone();
        let is_hopeless =
            |(build, name): &(u64, String)| *build == signature.build && *name == signature.name;
        if self.trials.as_ref()?.hopeless.iter().any(is_hopeless) {
            return None;
        }
        let plan = self.describe_launch(kernel, grid).transpose()?;
        let plan = plan.inspect_err(|reason| self.not_tried(&signature.name, reason)).ok()?;
        let mut plan = self.sample(plan)?;
        if let Err(reason) = self.can_copy_before(request) {
            self.not_tried(&signature.name, reason?);
            return None;
        }
        for (_, memory, _) in &plan.given {
            self.yield_allocation(memory.allocation);
            self.yield_mappings(memory.allocation, false);
            let storage = self.allocations.get(&memory.allocation).and_then(|it| it.storage.as_ref());
            storage
                .map(|it| it.region)
                .into_iter()
                .for_each(|region: Region| self.yield_region(&region, false));
        }
        plan.launch.blocks =
            plan.given.iter().map(|(given, memory, _)| self.block(&signature, given, memory)).collect();
        plan.bytes_in_use = self.allocations.values().map(|allocation| allocation.size).sum();
        Some(plan)
    }

    /// The plan without its blocks. `None` if the launch has no memory, or has a mistake that is reported anyway.
    fn describe_launch(&mut self, address: usize, grid: Grid) -> Result<Option<Plan>, &'static str> {
        let Some(kernel) = self.handles.get(Kind::Kernel, address).filter(|it| it.is_usable()) else {
            return Ok(None);
        };
        let Detail::Kernel(kernel) = &kernel.detail else { return Ok(None) };
        let reach = kernel.reach();
        if reach.given.iter().any(|it| self.is_dead(it.named)) || kernel.arguments.iter().any(|it| !it.is_set)
        {
            return Ok(None);
        } else if reach.is_opaque || reach.given.iter().any(|it| it.index == NO_INDEX) {
            return Err(
                "it has pointers to memory whose bounds are not known, or that it finds in other memory",
            );
        } else if kernel.signature.has_variables {
            return Err("its program may have global variables, whose values only this process has");
        }
        let mut arguments: Vec<_> =
            (0..kernel.arguments.len()).map(|index| kernel.values.get(index).cloned().flatten()).collect();
        let (mut given, mut sources, mut samplers) =
            (Vec::<(Given, Memory, Object)>::new(), Vec::new(), Vec::new());
        for argument in
            reach.given.iter().filter(|it| arguments[it.index].is_some()).copied().collect::<Vec<_>>()
        {
            let Some(handle) = self.handles.get(argument.named.kind, argument.named.address) else {
                return Ok(None);
            };
            let (address, Detail::Memory(memory)) = (argument.named.address, &handle.detail) else {
                samplers.push((argument.named.address, argument.index));
                arguments[argument.index] = Some(Argument::Sampler([0; 3]));
                continue;
            };
            if memory.extent.is_empty() {
                return Err("it has a pipe, or an image of a format that is not known");
            }
            let block = given.iter().position(|known| known.1.id == memory.id).unwrap_or_else(|| {
                given.push((argument, (**memory).clone(), describe(handle)));
                sources.push(match memory.image {
                    Some(image) => Source::Image(address, image),
                    None if argument.named.kind == Kind::Memory => Source::Buffer(address),
                    None => Source::Pointer { address, is_usm: memory.usm.is_some() },
                });
                given.len() - 1
            });
            arguments[argument.index] =
                Some(Argument::Memory { block, offset: argument.pointer.map_or(0, |it| it - address) });
        }
        let is_foreign = |(index, value): (usize, &Option<Argument>)| match value {
            Some(Argument::Bytes(bytes)) => kernel.signature.may_be_handle(index, bytes),
            value => value.is_none(),
        };
        if arguments.iter().enumerate().any(is_foreign) {
            return Err("one of its arguments is an object or an address that only this process has");
        }
        let (signature, arguments) =
            (kernel.signature.clone(), arguments.into_iter().flatten().collect::<Vec<_>>());
        let state = |(_, memory, _): &(Given, Memory, _)| {
            (memory.extent.len(), memory.kernels_only_read, memory.kernels_only_write, self.state_of(memory))
        };
        let layout = arguments.iter().map(|argument| match *argument {
            Argument::Memory { block, .. } => block,
            Argument::Absent(size) => !size,
            _ => usize::MAX,
        });
        let sizes = (given.iter().map(state).collect::<Vec<_>>(), layout.collect::<Vec<_>>());
        let shape = FxBuildHasher.hash_one((signature.build, &signature.name, grid, sizes));
        let values = FxBuildHasher.hash_one(&arguments);
        let launch = Launch {
            kernel: signature.name.clone(),
            grid,
            arguments,
            blocks: Vec::new(),
            needs_alignment: false,
        };
        let (origin, began) = (self.host.call(), self.host.age());
        let plan = Plan {
            launch,
            sources,
            samplers,
            bytes_in_use: 0,
            signature,
            given,
            origin,
            shape,
            values,
            is_optional: false,
            began,
        };
        Ok(Some(plan).filter(|plan| !plan.given.is_empty()))
    }

    /// Gives the plan back if its trial is due. Otherwise an earlier one stands in for it as far as it can.
    fn sample(&mut self, plan: Plan) -> Option<Plan> {
        let trials = self.trials.as_mut()?;
        let Some(shape) = trials.shapes.get(&plan.shape) else { return Some(plan) };
        let (is_equal, share) = (shape.values == plan.values, plan.began / REPEAT_SHARE);
        // The time of a first trial on little memory is mostly that of building the program, which is not done again.
        let bytes: usize = plan.given.iter().map(|(_, memory, _)| memory.extent.len()).sum();
        let cost = if shape.trials == 1 && bytes < LITTLE_MEMORY { Duration::ZERO } else { shape.cost };
        let has_had_enough =
            shape.trials >= FIRST_EQUAL_REPEATS || cost * FIRST_EQUAL_REPEATS > FIRST_REPEATS;
        let allowance = if is_equal && has_had_enough { share / 4 } else { FIRST_REPEATS + share };
        if !is_equal && shape.trials < SURE_VALUES {
            return Some(plan);
        } else if trials.spent_on_repeats + cost < allowance {
            return Some(Plan { is_optional: true, ..plan });
        }
        // That an earlier launch wrote makes no write of this one certain, so then the guess from the source stands.
        let read = plan.given.iter().zip(&shape.only_read).filter(|(_, only_read)| **only_read);
        let seen = read.map(|((_, memory, _), _)| Seen { view: memory.id, wrote: None, changed: None });
        trials.upcoming.insert(plan.origin.number, seen.collect());
        self.unchecked(SAMPLED, Some(plan.origin));
        None
    }

    /// Whether commands that wait for what this one waits for are sure to complete. The error is the reason, unless the
    /// command has a mistake that is reported anyway.
    fn can_copy_before(&self, request: &Command) -> Result<(), Option<&'static str>> {
        let queue = self
            .queue(request.queue)
            .filter(|_| self.handles.get(Kind::Queue, request.queue).is_some_and(|it| it.is_usable()));
        let queue = queue.ok_or(None)?;
        let mut before: Point = self.order.start_of_next(queue.id);
        let mut is_unflushed = false;
        for &address in request.waits {
            self.handles
                .get(Kind::Event, address)
                .is_none_or(|it| it.is_usable())
                .then_some(())
                .ok_or(None)?;
            let (event, _) = self.event(address).ok_or("it waits for an event that an extension made")?;
            before.join(&event.point);
            is_unflushed |= event
                .point
                .stamp()
                .is_some_and(|it| it.queue() != queue.id && self.flushes.is_unflushed(&self.order, it));
        }
        let obstacles = [
            (self.order.is_blocked(before.blockers()), "it waits for a user event"),
            (self.host.callback().is_some(), "it is launched from a callback"),
            (self.has_atomics, "kernels may be waiting for the host through SVM atomics"),
            (
                self.order_is_unknown || !self.opaque.is_empty(),
                "a command that is not understood may still be running",
            ),
            (
                !queue.on_cpu && (is_unflushed || self.flushes.blocking(&self.order, &before).is_some()),
                "it waits for a command that is not flushed",
            ),
        ];
        obstacles.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, reason)| Err(Some(reason)))
    }

    fn block(&self, signature: &Signature, given: &Given, memory: &Memory) -> Block {
        let size = memory
            .image
            .map_or(memory.extent.len(), |image| image.size.iter().product::<usize>() * image.pixel);
        // A driver enforces an image's flags by itself.
        let is_write_only = memory.kernels_only_write && memory.image.is_none();
        let declared = signature.declarations.get(given.index).and_then(|it| it.size);
        let type_name =
            signature.declarations.get(given.index).map(|it| it.type_name.trim_end_matches(['*', ' ']));
        // Kernels may share out the members of a struct or a vector.
        let number = type_name
            .filter(|name| name.ends_with('3') || !name.ends_with(|last: char| last.is_ascii_digit()));
        let is_pointer = self
            .allocations
            .get(&memory.allocation)
            .and_then(|it| it.sharing())
            .is_some_and(|it| it != Sharing::HostPtr);
        Block {
            size,
            form: if is_pointer { Form::Pointer } else { Form::Buffer },
            element: memory.image.map(|image| image.pixel).or(declared).unwrap_or(1).max(1),
            grain: number.and_then(crate::kernel_source::size_of_type).unwrap_or(1),
            junked: if is_write_only { Spans::from(0..size) } else { self.unset_in(memory) },
            is_write_only,
        }
    }

    /// The blocks have been copied. The time until now was that of the program's own earlier commands.
    pub fn trial_begins(&self, plan: &mut Plan) {
        plan.began = self.host.age();
    }

    fn count_trial(&mut self, plan: &Plan, verdict: &Verdict) {
        let (now, Some(trials)) = (self.host.age(), &mut self.trials) else { return };
        if trials.shapes.len() == MOST_SHAPES {
            trials.shapes.clear();
        }
        // Copying the blocks from the device adds about a third.
        let cost = (now.saturating_sub(plan.began)) * 4 / 3;
        trials.spent_on_repeats += if plan.is_optional { cost } else { Duration::ZERO };
        let shape = trials.shapes.entry(plan.shape).or_default();
        let was_read = |block| shape.trials == 0 || shape.only_read.get(block) == Some(&true);
        let only_read = verdict
            .blocks
            .iter()
            .enumerate()
            .map(|(block, it)| it.wrote != Some(true) && was_read(block))
            .collect();
        *shape = Shape { trials: shape.trials + 1, only_read, values: plan.values, cost };
    }

    /// The trial could not be made. `reason` follows "because", unless the driver is about to refuse the launch itself.
    /// If it `will_repeat`, the kernel is not tried again.
    pub fn trial_failed(&mut self, plan: &Plan, reason: Option<&str>, will_repeat: bool) {
        reason.into_iter().for_each(|reason| self.not_tried(&plan.launch.kernel, reason));
        if let Some(trials) = self.trials.as_mut().filter(|_| will_repeat) {
            trials.hopeless.push((plan.signature.build, plan.launch.kernel.clone()));
        }
    }

    /// The trial has ended.
    pub fn tried(&mut self, plan: &Plan, verdict: &Verdict) {
        self.report_overruns(plan, verdict);
        self.report_access_flags(plan, verdict);
        self.track_trial(plan, verdict);
        if !verdict.saw_reads {
            self.unchecked(NO_READS, None);
        }
        if verdict.varies {
            self.unchecked(VARIES, Some(plan.origin));
        }
        let seen = verdict.blocks.iter().zip(&plan.given).zip(&plan.launch.blocks).map(
            |((outcome, (_, memory, _)), block)| {
                // The rows of a block have no gaps between them, and those of an image may.
                let is_known = !outcome.changed.is_empty() && block.size == memory.extent.len();
                Seen {
                    view: memory.id,
                    wrote: outcome.wrote,
                    changed: is_known.then(|| Arc::new(outcome.changed.clone())),
                }
            },
        );
        let seen: Vec<_> = seen.collect();
        self.trials
            .iter_mut()
            .for_each(|trials| drop(trials.upcoming.insert(plan.origin.number, seen.as_slice().into())));
        self.count_trial(plan, verdict);
    }

    pub(super) fn take_seen(&mut self, launch: Origin) -> Option<Arc<[Seen]>> {
        self.trials.as_mut()?.upcoming.remove(&launch.number)
    }
}

impl Signature {
    /// Whether a value that names no known object may be a handle all the same, which would mean nothing to another process.
    fn may_be_handle(&self, index: usize, bytes: &[u8]) -> bool {
        use super::kernels::Passing::{Memory, Sampler};
        let is_object = matches!(self.parameters[index].passing, Memory | Sampler)
            || self.declarations[index].type_name == "queue_t";
        is_object && bytes.iter().any(|&byte| byte != 0)
    }
}
