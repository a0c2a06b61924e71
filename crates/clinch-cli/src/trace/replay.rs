//! Replays one process's log, to learn what its handles stood for at each moment.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use clinch_model::StackId;
use clinch_model::trace::{DeviceTimes, Entry, Kind, Summary};

use super::clock;
use super::timeline::*;
use crate::symbols::Symbolizer;

/// A call that has not returned yet.
struct Open {
    call: usize,
    attempt: Option<Attempt>,
}

/// A command that a call is trying to enqueue.
struct Attempt {
    queue: usize,
    work: Summary,
    waits: Vec<Object>,
}

struct Thread {
    track: usize,
    open: Vec<Open>,
    last_left: Option<usize>,
}

#[derive(Clone, Copy)]
enum Object {
    CommandEvent(usize),
    /// With its place in `Replay::user_events`.
    UserEvent(usize),
    Memory {
        allocation: usize,
        pixel: usize,
    },
}

/// A user event: the call that set it, and what has waited for it so far.
#[derive(Default)]
struct UserEvent {
    setter: Option<usize>,
    waiters: Vec<Node>,
}

pub struct Replay<'a> {
    timeline: &'a mut Timeline,
    symbols: &'a mut Symbolizer,
    process: Process,
    threads: BTreeMap<u32, Thread>,
    functions: HashMap<u16, &'static str>,
    stacks: HashMap<StackId, usize>,
    names: HashMap<String, usize>,
    devices: HashMap<usize, usize>,
    /// Each queue's track, and its latest command.
    queues: HashMap<usize, (usize, Option<usize>)>,
    queues_made: u32,
    kernels: HashMap<usize, usize>,
    /// Each object with the number of references that the program holds.
    objects: HashMap<usize, (Object, u32)>,
    user_events: Vec<UserEvent>,
    /// The lengths of the live mappings that start at each address.
    mappings: BTreeMap<usize, Vec<u64>>,
    /// The command of each call number, until it has finished.
    unfinished: HashMap<u64, usize>,
    timed: Vec<(usize, DeviceTimes)>,
    unseen: BTreeSet<String>,
    latest: Time,
    first_edge: usize,
}

impl<'a> Replay<'a> {
    pub fn new(timeline: &'a mut Timeline, symbols: &'a mut Symbolizer, process: Process) -> Replay<'a> {
        let names = timeline.names.iter().cloned().zip(0..).collect();
        Replay {
            first_edge: timeline.edges.len(),
            timeline,
            symbols,
            process,
            threads: BTreeMap::new(),
            functions: HashMap::new(),
            stacks: HashMap::new(),
            names,
            devices: HashMap::new(),
            queues: HashMap::new(),
            queues_made: 0,
            kernels: HashMap::new(),
            objects: HashMap::new(),
            user_events: Vec::new(),
            mappings: BTreeMap::new(),
            unfinished: HashMap::new(),
            timed: Vec::new(),
            unseen: BTreeSet::new(),
            latest: 0,
        }
    }

    /// Takes in one entry. One that belongs to no call of the program is ignored.
    pub fn step(&mut self, entry: Entry) {
        self.try_step(entry);
    }

    fn try_step(&mut self, entry: Entry) -> Option<()> {
        match entry {
            Entry::End => {}
            Entry::Function { number, name } => drop(self.functions.insert(number, name.leak())),
            Entry::Enter { thread, function, number, stack, object, time } => {
                self.enter(thread, self.functions.get(&function)?, number, stack, object, time as Time)
            }
            Entry::Leave { thread, status, time } => self.leave(thread, status, time as Time)?,
            Entry::Again { thread, count, time } => {
                let call = &mut self.timeline.calls[self.threads.get(&thread)?.last_left?];
                (call.end, call.count) = (time as Time, call.count.saturating_add(count));
                self.latest = self.latest.max(call.end);
            }
            Entry::Command { thread, queue, summary: work, waits } => {
                let waits = self.events(&waits);
                self.open(thread)?.attempt = Some(Attempt { queue, work, waits });
            }
            Entry::Enqueued { thread, event, mapped } => {
                let open = self.open(thread)?;
                let (call, attempt) = (open.call, open.attempt.take()?);
                let command = self.enqueue(call, attempt)?;
                self.objects.extend((event != 0).then_some((event, (Object::CommandEvent(command), 1))));
                if mapped != 0 {
                    self.mappings.entry(mapped).or_default().push(self.timeline.commands[command].bytes);
                }
            }
            Entry::Sent { thread, content } => {
                let call = self.open(thread)?.call;
                self.timeline.uploads.push((call, content));
            }
            Entry::Awaits { thread, events } => {
                let call = self.open(thread)?.call;
                self.timeline.calls[call].blocks = true;
                self.events(&events).into_iter().for_each(|event| self.wait(event, Node::Call(call)));
            }
            Entry::Finished { number, status, times } => {
                let command = self.unfinished.remove(&number)?;
                self.timeline.commands[command].fate = if status < 0 { Fate::Failed } else { Fate::Untimed };
                self.timed.extend(times.map(|times| (command, times)));
            }
            Entry::Queue { handle, out_of_order, device, name, shares_memory } => {
                let (process, devices) = (self.timeline.processes.len(), &mut self.timeline.devices);
                let device = *self
                    .devices
                    .entry(device)
                    .or_insert_with(|| push(devices, Device { process, name, shares_memory }));
                self.queues_made += 1;
                let track =
                    Track { process, number: self.queues_made, queue: Some(Queue { device, out_of_order }) };
                self.queues.insert(handle, (push(&mut self.timeline.tracks, track), None));
            }
            Entry::Kernel { handle, name } => {
                let name = self.name(&name);
                self.kernels.insert(handle, name);
            }
            Entry::Memory { thread, handle, bytes, pixel } => {
                let made = Allocation { made: self.open(thread)?.call, released: None, bytes: bytes as u64 };
                let allocation = push(&mut self.timeline.allocations, made);
                self.objects.insert(handle, (Object::Memory { allocation, pixel }, 1));
            }
            Entry::Freed { thread, handle } => {
                let call = self.open(thread)?.call;
                self.release(handle, call)?;
            }
            Entry::UserEvent { handle } => {
                let event = Object::UserEvent(push(&mut self.user_events, UserEvent::default()));
                self.objects.insert(handle, (event, 1));
            }
            Entry::Unseen { function } => drop(self.unseen.insert(function)),
        }
        Some(())
    }

    fn open(&mut self, thread: u32) -> Option<&mut Open> {
        self.threads.get_mut(&thread)?.open.last_mut()
    }

    fn name(&mut self, name: &str) -> usize {
        let known = self.names.get(name).copied();
        known.unwrap_or_else(|| {
            let index = push(&mut self.timeline.names, name.into());
            self.names.insert(name.into(), index);
            index
        })
    }

    fn enter(
        &mut self,
        thread: u32,
        function: &'static str,
        number: u64,
        stack: StackId,
        object: usize,
        start: Time,
    ) {
        let Timeline { tracks, stacks, calls, processes, .. } = &mut *self.timeline;
        let stack = *self
            .stacks
            .entry(stack)
            .or_insert_with(|| push(stacks, self.symbols.stack(self.process.id, stack)));
        let Thread { track, open, .. } = self.threads.entry(thread).or_insert_with(|| {
            let track = push(tracks, Track { process: processes.len(), number: thread, queue: None });
            Thread { track, open: Vec::new(), last_left: None }
        });
        let (track, depth, blocks) =
            (*track, open.len() as u32, matches!(function, "clFinish" | "clMemBlockingFreeINTEL"));
        let (end, status, count, command) = (start, None, 1, None);
        let call = push(
            calls,
            Call { track, depth, function, number, stack, start, end, status, count, blocks, command },
        );
        open.push(Open { call, attempt: None });
        self.latest = self.latest.max(start);
        self.follow(call, object);
    }

    /// Follows what a call does to its first argument.
    fn follow(&mut self, call: usize, object: usize) -> Option<()> {
        match self.timeline.calls[call].function {
            "clRetainEvent" | "clRetainMemObject" => self.objects.get_mut(&object)?.1 += 1,
            "clReleaseEvent" | "clReleaseMemObject" => self.release(object, call)?,
            "clFinish" => self.wait(Object::CommandEvent(self.queues.get(&object)?.1?), Node::Call(call)),
            "clSetUserEventStatus" => {
                let (Object::UserEvent(event), _) = *self.objects.get(&object)? else { return None };
                self.user_events[event].setter.get_or_insert(call);
            }
            _ => {}
        }
        Some(())
    }

    fn leave(&mut self, thread: u32, status: i32, end: Time) -> Option<()> {
        let thread = self.threads.get_mut(&thread)?;
        let index = thread.open.pop()?.call;
        thread.last_left = Some(index);
        let call = &mut self.timeline.calls[index];
        (call.end, call.status) = (end, Some(status));
        self.latest = self.latest.max(end);
        Some(())
    }

    fn release(&mut self, handle: usize, call: usize) -> Option<()> {
        let references = &mut self.objects.get_mut(&handle)?.1;
        *references -= 1;
        if *references == 0
            && let (Object::Memory { allocation, .. }, _) = self.objects.remove(&handle)?
        {
            self.timeline.allocations[allocation].released = Some(call);
        }
        Some(())
    }

    fn events(&self, handles: &[usize]) -> Vec<Object> {
        handles.iter().filter_map(|handle| Some(self.objects.get(handle)?.0)).collect()
    }

    fn wait(&mut self, event: Object, to: Node) {
        match event {
            Object::CommandEvent(command) => {
                self.timeline.edges.push(Edge { from: Node::Command(command), to })
            }
            Object::UserEvent(event) => self.user_events[event].waiters.push(to),
            Object::Memory { .. } => {}
        }
    }

    fn enqueue(&mut self, call: usize, Attempt { queue, work, waits }: Attempt) -> Option<usize> {
        let (track, function) = (self.queues.get(&queue)?.0, self.timeline.calls[call].function);
        let name = match self.kernels.get(&work.object) {
            Some(&kernel) if work.kind == Kind::Kernel => kernel,
            _ => self.name(label(function, work.kind)),
        };
        let unit = match self.objects.get(&work.object) {
            _ if work.kind == Kind::Kernel => 0,
            _ if !work.is_in_pixels => 1,
            Some((Object::Memory { pixel, .. }, _)) => *pixel as u64,
            _ => 0,
        };
        let bytes = work.size.iter().fold(unit, |bytes, &size| bytes.saturating_mul(size as u64));
        let transfers = matches!(work.kind, Kind::Upload | Kind::Download);
        let command = Command {
            call,
            track,
            row: 0,
            kind: work.kind,
            name,
            bytes,
            items: if work.kind == Kind::Kernel { work.size } else { [0; 3] },
            host: if transfers { work.host } else { 0 },
            pageable: transfers && work.host != 0 && !self.is_mapped(work.host),
            fate: Fate::Unfinished,
            start: 0,
            end: 0,
        };
        let command = push(&mut self.timeline.commands, command);
        let caller = &mut self.timeline.calls[call];
        (caller.command, caller.blocks) = (Some(command), work.blocking);
        self.unfinished.insert(caller.number, command);
        self.queues.insert(queue, (track, Some(command)));
        waits.into_iter().for_each(|event| self.wait(event, Node::Command(command)));
        if work.blocking {
            self.wait(Object::CommandEvent(command), Node::Call(call));
        }
        if work.kind == Kind::Unmap
            && let Some(lengths) = self.mappings.get_mut(&work.host)
            && lengths.pop().is_some_and(|_| lengths.is_empty())
        {
            self.mappings.remove(&work.host);
        }
        Some(command)
    }

    /// Whether the driver handed this memory out, and so could pin it.
    fn is_mapped(&self, address: usize) -> bool {
        // Mappings may overlap, so the nearest is not always the one.
        let mut before = self.mappings.range(..=address).rev().take(8);
        before.any(|(start, lengths)| lengths.iter().any(|&length| ((address - start) as u64) < length))
    }

    /// Marks as over what a wait has shown to be, since a driver may let the status of an event lag behind.
    fn believe_waits(&mut self) {
        let Timeline { calls, commands, edges, tracks, .. } = &mut *self.timeline;
        let awaited = edges[self.first_edge..].iter().filter_map(|edge| match (edge.from, edge.to) {
            (Node::Command(command), Node::Call(call)) if calls[call].status == Some(0) => Some(command),
            _ => None,
        });
        let awaited: BTreeSet<_> = awaited.collect();
        let mut drained = BTreeSet::new();
        for index in self.process.commands.clone().rev() {
            let command = &mut commands[index];
            let over = awaited.contains(&index) || drained.contains(&command.track);
            if over && tracks[command.track].queue.is_some_and(|queue| !queue.out_of_order) {
                drained.insert(command.track);
            }
            if over && command.fate == Fate::Unfinished {
                command.fate = Fate::Untimed;
            }
        }
    }

    pub fn finish(mut self) {
        // How long a call hung is unknown. It is drawn long enough to be seen.
        let first = self.timeline.calls.get(self.process.calls.start).map_or(0, |call| call.start);
        let beyond = self.latest + (self.latest - first) / 20;
        for open in std::mem::take(&mut self.threads).into_values().flat_map(|thread| thread.open) {
            self.timeline.calls[open.call].end = beyond;
            open.attempt.and_then(|attempt| self.enqueue(open.call, attempt));
        }
        for UserEvent { setter, waiters } in std::mem::take(&mut self.user_events) {
            let edges = waiters.into_iter().filter_map(|to| Some(Edge { from: Node::Call(setter?), to }));
            self.timeline.edges.extend(edges);
        }
        self.process.calls.end = self.timeline.calls.len();
        self.process.commands.end = self.timeline.commands.len();
        self.believe_waits();
        clock::place(self.timeline, self.process.commands.clone(), self.timed);
        if !self.unseen.is_empty() {
            let functions = Vec::from_iter(self.unseen).join(", ");
            let note = format!(
                "commands of unknown extensions are not recorded, and the program called {functions}"
            );
            self.timeline.notes.extend((!self.timeline.notes.contains(&note)).then_some(note));
        }
        self.timeline.processes.push(self.process);
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

/// What to call a command that runs no named kernel.
fn label(function: &str, kind: Kind) -> &'static str {
    match kind {
        Kind::Kernel if function.contains("CommandBuffer") => "command buffer",
        Kind::Kernel => "native kernel",
        Kind::Upload => "upload",
        Kind::Download => "download",
        Kind::Copy => "copy",
        Kind::Fill => "fill",
        Kind::Map => "map",
        Kind::Unmap => "unmap",
        Kind::Migrate => "migrate",
        Kind::Marker if function.contains("Barrier") || function.contains("WaitForEvents") => "barrier",
        Kind::Marker if function.contains("Acquire") => "acquire",
        Kind::Marker if function.contains("Release") => "release",
        Kind::Marker if function.contains("Free") => "free",
        Kind::Marker => "marker",
    }
}
