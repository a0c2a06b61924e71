//! The timeline in Chrome's Trace Event Format. Fields may be added, but none is removed or given another meaning.

use std::collections::BTreeMap;

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use clinch_model::trace::Kind;
use serde::Serialize;
use serde_json::{Value, json};

use super::summary::Summary;
use super::timeline::{Edge, Fate, Node, Time, Timeline};
use crate::report::Frame;
use crate::{job, output};

pub const VERSION: u32 = 1;

/// Tracks of queues count up from here, above any thread's number.
const FIRST_QUEUE_TRACK: u32 = 1_000_000;

#[derive(Clone, Copy, Serialize)]
struct Track {
    pid: u32,
    tid: u32,
}

#[derive(Serialize)]
struct Slice<'a, Category> {
    ph: char,
    cat: Category,
    name: &'a str,
    #[serde(flatten)]
    track: Track,
    ts: f64,
    dur: f64,
    args: Details<'a>,
}

#[derive(Default, Serialize)]
struct Details<'a> {
    call: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Fate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pageable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    work_items: Option<[usize; 3]>,
}

/// One end of an arrow, which belongs to the slice around its time.
#[derive(Serialize)]
struct Flow {
    ph: char,
    cat: &'static str,
    name: &'static str,
    bp: char,
    id: usize,
    #[serde(flatten)]
    track: Track,
    ts: f64,
}

fn microseconds(time: Time) -> f64 {
    time as f64 / 1000.0
}

pub fn write(path: &Path, timeline: &Timeline, summary: &Summary) -> Result<()> {
    output::write(path, |mut out| {
        // Some versions of Perfetto stop at a key that they do not know, or take `displayTimeUnit` for that of `ts`.
        out.write_all(b"{\"traceEvents\":[")?;
        Events { out: &mut out, timeline, rows: BTreeMap::new(), written: 0 }.write_all()?;
        writeln!(out, "\n],\n\"otherData\":{}}}", about(timeline, summary))
    })
}

fn about(timeline: &Timeline, summary: &Summary) -> Value {
    let slow = summary.waste.iter().map(|waste| {
        let places = waste.places.iter().map(|place| {
            json!({
                "call": place.site.call, "count": place.count, "nanoseconds": place.time, "bytes": place.bytes,
                "stack": place.site.stack,
            })
        });
        let places: Vec<_> = places.collect();
        json!({ "name": waste.name, "message": waste.message, "nanoseconds": waste.time, "places": places })
    });
    let slow: Vec<_> = slow.collect();
    json!({ "clinch": {
        "version": VERSION, "command": summary.command, "notes": timeline.notes, "slow": slow,
        "host": job::host(), "rank": job::rank(), "began": timeline.began,
    } })
}

struct Events<'a, W> {
    out: W,
    timeline: &'a Timeline,
    /// The track of each row of each queue.
    rows: BTreeMap<(usize, u32), u32>,
    written: usize,
}

impl<W: Write> Events<'_, W> {
    fn event(&mut self, event: impl Serialize) -> io::Result<()> {
        self.out.write_all(if self.written == 0 { b"\n" } else { b",\n" })?;
        self.written += 1;
        Ok(serde_json::to_writer(&mut self.out, &event)?)
    }

    fn track(&self, track: usize, row: u32) -> Track {
        let tid = self.rows.get(&(track, row)).copied();
        let track = &self.timeline.tracks[track];
        Track { pid: self.timeline.processes[track.process].id.pid, tid: tid.unwrap_or(track.number) }
    }

    fn place(&self, node: Node) -> (Track, Time, Time) {
        match node {
            Node::Call(call) => {
                let call = &self.timeline.calls[call];
                (self.track(call.track, 0), call.start, call.end)
            }
            Node::Command(command) => {
                let command = &self.timeline.commands[command];
                (self.track(command.track, command.row), command.start, command.end)
            }
        }
    }

    fn slice<C: Serialize>(&mut self, node: Node, cat: C, name: &str, args: Details<'_>) -> io::Result<()> {
        let (track, start, end) = self.place(node);
        self.event(Slice {
            ph: 'X',
            cat,
            name,
            track,
            ts: microseconds(start),
            dur: microseconds(end - start),
            args,
        })
    }

    fn write_all(mut self) -> io::Result<()> {
        let Timeline { calls, commands, edges, names, .. } = self.timeline;
        self.rows = commands.iter().map(|command| ((command.track, command.row), 0)).collect();
        self.rows.values_mut().zip(FIRST_QUEUE_TRACK..).for_each(|(track, next)| *track = next);
        self.name_tracks()?;

        let mut sources = vec![None; self.timeline.stacks.len()];
        for (index, call) in calls.iter().enumerate() {
            let source = sources[call.stack]
                .get_or_insert_with(|| self.timeline.site(index).frame().map(Frame::place));
            let common = || Details { call: call.number, source: source.as_deref(), ..Details::default() };
            let count = (call.count > 1).then_some(call.count);
            self.slice(
                Node::Call(index),
                "call",
                call.function,
                Details { count, error: call.trouble(), ..common() },
            )?;
            if let Some(index) = call.command {
                let command = &commands[index];
                let details = Details {
                    state: Some(command.fate),
                    bytes: (command.bytes > 0).then_some(command.bytes),
                    pageable: matches!(command.kind, Kind::Upload | Kind::Download)
                        .then_some(command.pageable),
                    work_items: (command.items[0] > 0).then_some(command.items),
                    ..common()
                };
                self.slice(Node::Command(index), command.kind, &names[command.name], details)?;
            }
        }
        let enqueues = commands
            .iter()
            .zip(0..)
            .map(|(command, index)| Edge { from: Node::Call(command.call), to: Node::Command(index) });
        let arrows = edges.iter().map(|&edge| ("wait", edge)).chain(enqueues.map(|edge| ("enqueue", edge)));
        arrows.enumerate().try_for_each(|(id, (name, edge))| self.arrow(id, name, edge))
    }

    fn name_tracks(&mut self) -> io::Result<()> {
        let Timeline { processes, tracks, devices, .. } = self.timeline;
        for process in processes {
            self.event(json!({ "ph": "M", "name": "process_name", "pid": process.id.pid, "args": { "name": process.name } }))?;
        }
        let threads =
            (0..tracks.len()).filter(|&track| tracks[track].queue.is_none()).map(|track| (track, 0));
        for (track, row) in threads.chain(self.rows.keys().copied()).collect::<Vec<_>>() {
            let device = tracks[track].queue.map(|queue| format!(" on {}", devices[queue.device].name));
            let overflow = if row > 0 { format!(", row {}", row + 1) } else { String::new() };
            let name = format!("{}{}{overflow}", tracks[track].name(), device.unwrap_or_default());
            let Track { pid, tid } = self.track(track, row);
            self.event(
                json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": { "name": name } }),
            )?;
        }
        Ok(())
    }

    fn arrow(&mut self, id: usize, name: &'static str, edge: Edge) -> io::Result<()> {
        let ((from, from_start, from_end), (to, to_start, to_end)) =
            (self.place(edge.from), self.place(edge.to));
        // Each end lies just inside its slice, where it cannot be taken for a neighbour's, and the head comes later.
        let tail = from_end.min(from_start + 1);
        let head = to_end.min(to_start.max(tail) + 1);
        if head < tail {
            return Ok(());
        }
        [('s', from, tail), ('f', to, head)].into_iter().try_for_each(|(ph, track, time)| {
            self.event(Flow { ph, cat: name, name, bp: 'e', id, track, ts: microseconds(time) })
        })
    }
}
