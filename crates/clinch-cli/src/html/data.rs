//! The timeline as the page's script reads it: rows of numbers, which are far smaller than objects.

use std::collections::{BTreeMap, HashMap};

use clinch_model::trace::Kind;
use serde::Serialize;

use super::excerpt::Excerpt;
use super::stacks::Stacks;
use crate::trace::timeline::{Fate, Node, Time, Timeline};

#[derive(Default, Serialize)]
pub struct Data<'a> {
    tracks: Vec<Track>,
    styles: Vec<Style<'a>>,
    /// Each is: how far its place among all calls is from the previous one's, track, depth, style, stack, how long
    /// after the previous one it starts, and duration.
    calls: Vec<[Time; 7]>,
    /// Each is: its call's place in `calls`, track, row, style, how long after its call it starts, and duration.
    commands: Vec<[Time; 6]>,
    /// From and to, counting through `calls` and on through `commands`.
    edges: Vec<[usize; 2]>,
    /// The track, start and end of each stretch that is left out.
    gaps: Vec<(usize, Time, Time)>,
}

#[derive(Serialize)]
struct Track {
    /// The heading under which it is listed.
    group: String,
    name: String,
    /// Tracks are listed in this order.
    order: (usize, Option<usize>, u32),
    out_of_order: bool,
}

/// What many calls or commands have in common.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
struct Style<'a> {
    name: &'a str,
    kind: Option<Kind>,
    blocks: bool,
    count: u32,
    trouble: Option<String>,
    timed: bool,
    bytes: u64,
    pageable: bool,
    items: [usize; 3],
}

impl<'a> Data<'a> {
    pub fn new(timeline: &'a Timeline, excerpt: &Excerpt, stacks: &mut Stacks) -> Data<'a> {
        let mut data = Data { tracks: tracks(timeline), gaps: gaps(timeline, excerpt), ..Data::default() };
        let (mut styles, mut stack_places) = (HashMap::new(), HashMap::new());
        let mut style = |style: Style<'a>| {
            *styles.entry(style).or_insert_with_key(|style| {
                data.styles.push(style.clone());
                data.styles.len() as Time - 1
            })
        };
        let (mut call_places, mut command_places) = (HashMap::new(), HashMap::new());
        let (mut previous, mut previous_start) = (0, 0);
        for (index, call) in timeline.calls.iter().enumerate().filter(|(index, _)| excerpt.kept[*index]) {
            let stack = *stack_places.entry(call.stack).or_insert_with(|| stacks.add(&timeline.site(index)));
            let (name, blocks, count, trouble) = (call.function, call.blocks, call.count, call.trouble());
            let place = data.calls.len();
            call_places.insert(index, place);
            data.calls.push([
                (index - previous) as Time,
                call.track as Time,
                call.depth.into(),
                style(Style {
                    name,
                    blocks,
                    count,
                    trouble,
                    timed: call.status.is_some(),
                    ..Style::default()
                }),
                stack as Time,
                call.start - previous_start,
                call.end - call.start,
            ]);
            (previous, previous_start) = (index, call.start);

            let Some(index) = call.command else { continue };
            let command = &timeline.commands[index];
            let trouble = match command.fate {
                Fate::Timed | Fate::Untimed => None,
                Fate::Unfinished => Some("not seen to finish".into()),
                Fate::Failed => Some("failed".into()),
            };
            let look = style(Style {
                name: &timeline.names[command.name],
                kind: Some(command.kind),
                trouble,
                timed: command.fate == Fate::Timed,
                bytes: command.bytes,
                pageable: command.pageable,
                items: command.items,
                ..Style::default()
            });
            command_places.insert(index, data.commands.len());
            let (track, delay) = (command.track as Time, command.start - call.start);
            data.commands.push([place as Time, track, command.row.into(), look, delay, command.duration()]);
        }
        let place = |node| match node {
            Node::Call(call) => call_places.get(&call).copied(),
            Node::Command(command) => Some(call_places.len() + command_places.get(&command)?),
        };
        data.edges =
            timeline.edges.iter().filter_map(|edge| Some([place(edge.from)?, place(edge.to)?])).collect();
        data
    }
}

fn tracks(timeline: &Timeline) -> Vec<Track> {
    let tracks = timeline.tracks.iter().map(|track| {
        let process = &timeline.processes[track.process];
        let group = match track.queue {
            Some(queue) => timeline.devices[queue.device].name.clone(),
            None if timeline.processes.len() > 1 => format!("{}, process {}", process.name, process.id.pid),
            None => process.name.clone(),
        };
        Track {
            group,
            name: track.name(),
            order: (track.process, track.queue.map(|queue| queue.device), track.number),
            out_of_order: track.queue.is_some_and(|queue| queue.out_of_order),
        }
    });
    tracks.collect()
}

fn gaps(timeline: &Timeline, excerpt: &Excerpt) -> Vec<(usize, Time, Time)> {
    let calls = timeline
        .calls
        .iter()
        .zip(&excerpt.kept)
        .map(|(call, &kept)| (call.track, call.start, call.end, kept));
    let commands = timeline
        .commands
        .iter()
        .map(|command| (command.track, command.start, command.end, excerpt.kept[command.call]));
    let (mut gaps, mut growing) = (Vec::new(), BTreeMap::new());
    for (track, start, end, kept) in calls.chain(commands) {
        if kept {
            gaps.extend(growing.remove(&track));
        } else {
            let (_, from, to) = growing.entry(track).or_insert((track, start, end));
            (*from, *to) = (start.min(*from), end.max(*to));
        }
    }
    gaps.extend(growing.into_values());
    gaps
}
