//! What every traced process did, on one clock. Things refer to each other by their place in these lists.

use std::ops::Range;

use clinch_model::record;
use clinch_model::trace::{Content, Kind, RETURNED_NULL};
use serde::Serialize;

use crate::report::{Frame, Site};

/// Nanoseconds. Once the timeline is complete, they count from its first call.
pub type Time = i64;

#[derive(Default)]
pub struct Timeline {
    pub processes: Vec<Process>,
    pub devices: Vec<Device>,
    pub tracks: Vec<Track>,
    /// In the order of their logs, process by process.
    pub calls: Vec<Call>,
    /// In the order of their calls.
    pub commands: Vec<Command>,
    pub edges: Vec<Edge>,
    pub stacks: Vec<Vec<Frame>>,
    /// What commands are called.
    pub names: Vec<String>,
    pub allocations: Vec<Allocation>,
    /// What calls sent to the device.
    pub uploads: Vec<(usize, Content)>,
    /// Its time 0, in microseconds since 1970.
    pub began: u64,
    /// What the timeline lacks, in words.
    pub notes: Vec<String>,
}

pub struct Process {
    pub id: record::Process,
    /// The file name of its program.
    pub name: String,
    pub calls: Range<usize>,
    pub commands: Range<usize>,
}

/// A device as one process sees it.
pub struct Device {
    pub process: usize,
    pub name: String,
    pub shares_memory: bool,
}

/// A thread or a queue.
pub struct Track {
    pub process: usize,
    /// From 1, in the order in which the process first used its threads, or made its queues.
    pub number: u32,
    pub queue: Option<Queue>,
}

#[derive(Clone, Copy)]
pub struct Queue {
    pub device: usize,
    pub out_of_order: bool,
}

pub struct Call {
    pub track: usize,
    /// How many calls of its thread it is inside, as a callback's may be.
    pub depth: u32,
    pub function: &'static str,
    pub number: u64,
    pub stack: usize,
    pub start: Time,
    pub end: Time,
    /// `None` if it never returned.
    pub status: Option<i32>,
    /// More than 1 for a loop that polls.
    pub count: u32,
    /// Whether it is one that waits for commands.
    pub blocks: bool,
    pub command: Option<usize>,
}

pub struct Command {
    pub call: usize,
    pub track: usize,
    /// Commands of one queue that overlap are in different rows.
    pub row: u32,
    pub kind: Kind,
    pub name: usize,
    pub bytes: u64,
    /// A kernel's work items.
    pub items: [usize; 3],
    /// Where its host memory starts, or 0.
    pub host: usize,
    pub pageable: bool,
    pub fate: Fate,
    /// Both are the same unless it was timed.
    pub start: Time,
    pub end: Time,
}

/// What became of a command.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// It ran from its start to its end.
    Timed,
    /// It completed, but the driver did not say when.
    Untimed,
    /// It was not seen to end.
    Unfinished,
    /// It ended with an error.
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Call(usize),
    Command(usize),
}

/// `to` waited for `from`.
#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
}

/// A buffer, an image or an SVM allocation, with the calls that made it and let go of it.
pub struct Allocation {
    pub made: usize,
    pub released: Option<usize>,
    pub bytes: u64,
}

impl Call {
    /// How long it is known to have taken.
    pub fn duration(&self) -> Time {
        if self.status.is_some() { self.end - self.start } else { 0 }
    }

    /// What went wrong with it, if anything did.
    pub fn trouble(&self) -> Option<String> {
        match self.status {
            Some(0) => None,
            None => Some("never returned".into()),
            Some(RETURNED_NULL) => Some("returned null".into()),
            Some(code) => {
                Some(clinch_sys::status_name(code).map_or_else(|| format!("error {code}"), String::from))
            }
        }
    }
}

impl Command {
    pub fn duration(&self) -> Time {
        self.end - self.start
    }
}

impl Track {
    pub fn name(&self) -> String {
        format!("{} {}", if self.queue.is_some() { "queue" } else { "thread" }, self.number)
    }
}

impl Timeline {
    pub fn device_of(&self, command: &Command) -> usize {
        self.tracks[command.track].queue.map_or(0, |queue| queue.device)
    }

    /// The commands of a device that have times.
    pub fn timed_on(&self, device: usize) -> impl Iterator<Item = &Command> {
        let of_process = &self.commands[self.processes[self.devices[device].process].commands.clone()];
        of_process
            .iter()
            .filter(move |command| command.fate == Fate::Timed && self.device_of(command) == device)
    }

    /// What a call cost: the time of its command on the device if that is known, and else its own.
    pub fn cost(&self, call: usize) -> Time {
        let command = self.calls[call].command.map(|command| &self.commands[command]);
        command
            .filter(|command| command.fate == Fate::Timed)
            .map_or(self.calls[call].duration(), Command::duration)
    }

    /// A call as a place in the source.
    pub fn site(&self, call: usize) -> Site {
        let call = &self.calls[call];
        Site {
            role: "called".into(),
            call: call.function.into(),
            label: String::new(),
            call_number: call.number,
            thread: self.tracks[call.track].number,
            stack: self.stacks[call.stack].clone(),
        }
    }

    /// From the first call to the end of the last call or command.
    pub fn duration(&self) -> Time {
        let calls = self.calls.iter().map(|call| call.start + call.duration());
        calls.chain(self.commands.iter().map(|command| command.end)).max().unwrap_or(0)
    }
}
