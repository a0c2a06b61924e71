//! Where the time went.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use clinch_model::trace::Kind;
use serde::Serialize;

use super::intervals::Intervals;
use super::timeline::{Fate, Time, Timeline};
use super::units;
use super::waste::{self, Waste};
use crate::launch::Ending;
use crate::report::counted;

pub struct Summary {
    pub command: Vec<String>,
    pub headline: String,
    /// One for each kind of device, and the last for the host.
    pub tables: Vec<Table>,
    pub waste: Vec<Waste>,
}

#[derive(Serialize)]
pub struct Table {
    pub title: String,
    pub remark: String,
    /// The dearest first.
    pub rows: Vec<Row>,
}

/// The commands or calls of one name.
#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub kind: Option<Kind>,
    pub count: u64,
    pub time: Time,
    pub moved: String,
    /// The call that took longest, or whose command did.
    pub longest: usize,
}

impl Summary {
    pub fn new(timeline: &Timeline, command: Vec<String>, ending: Ending) -> Summary {
        let mut devices = BTreeMap::<_, Vec<_>>::new();
        for (index, device) in timeline.devices.iter().enumerate() {
            // Equal devices of one process stay apart, but each is added up across processes.
            let twins =
                timeline.devices[..index].iter().rev().take_while(|other| other.process == device.process);
            let twin = twins.filter(|other| other.name == device.name).count();
            devices.entry((&device.name, twin)).or_default().push(index);
        }
        let tables = devices.into_iter().map(|((name, twin), devices)| {
            let title = if twin == 0 { name.clone() } else { format!("{name} ({})", twin + 1) };
            device_table(timeline, title, &devices)
        });
        let tables = tables.filter(|table| !table.rows.is_empty()).chain([host_table(timeline)]).collect();
        Summary { command, headline: headline(timeline, ending), tables, waste: waste::find(timeline) }
    }
}

fn headline(timeline: &Timeline, ending: Ending) -> String {
    let calls = counted(timeline.calls.iter().map(|call| u64::from(call.count)).sum(), "OpenCL call");
    let commands = counted(timeline.commands.len() as u64, "command");
    let mut text = format!("{calls} and {commands} in {}", units::time(timeline.duration()));
    if timeline.processes.len() > 1 {
        text += &format!(" from {} processes", timeline.processes.len());
    }
    for (fate, words) in [(Fate::Failed, "failed"), (Fate::Unfinished, "not seen to finish")] {
        let count = timeline.commands.iter().filter(|command| command.fate == fate).count();
        if count > 0 {
            text += &format!(", {count} {words}");
        }
    }
    if ending == Ending::Exited(0) { text } else { format!("{text}; the program {ending}") }
}

/// One command or call, to be added to its row.
struct Item<'a> {
    name: &'a str,
    kind: Option<Kind>,
    count: u64,
    time: Time,
    bytes: u64,
    call: usize,
}

fn rows<'a>(items: impl Iterator<Item = Item<'a>>) -> Vec<Row> {
    let mut sums = BTreeMap::new();
    for item in items {
        let key = (item.name, item.kind == Some(Kind::Kernel));
        let (sum, longest) = sums.entry(key).or_insert((Item { count: 0, time: 0, bytes: 0, ..item }, 0));
        (sum.count, sum.time) = (sum.count + item.count, sum.time + item.time);
        sum.bytes = sum.bytes.saturating_add(item.bytes);
        if item.time > *longest {
            (*longest, sum.call) = (item.time, item.call);
        }
    }
    let row = |(Item { name, kind, count, time, bytes, call }, _)| {
        let moved = match kind {
            _ if bytes == 0 => String::new(),
            Some(Kind::Map) => units::bytes(bytes),
            _ => units::moved(bytes, time),
        };
        Row { name: name.into(), kind, count, time, moved, longest: call }
    };
    let mut rows: Vec<_> = sums.into_values().map(row).collect();
    rows.sort_by_key(|row| (Reverse(row.time), Reverse(row.count)));
    rows
}

fn device_table(timeline: &Timeline, title: String, devices: &[usize]) -> Table {
    let busy = |wanted: fn(Kind) -> bool| {
        let commands = devices.iter().flat_map(|&device| timeline.timed_on(device));
        Intervals::of(commands.filter(|command| wanted(command.kind)))
    };
    let any = busy(|kind| kind != Kind::Marker);
    let kernels = busy(|kind| kind == Kind::Kernel);
    let transfers = busy(|kind| !matches!(kind, Kind::Kernel | Kind::Marker));
    let share = |time| units::percent(time, any.extent());
    let remark = match any.extent() {
        0 if timeline.commands.iter().all(|command| command.fate == Fate::Unfinished) => {
            "no command was seen to finish".into()
        }
        0 => "the driver gave no times".into(),
        extent => format!(
            "busy for {} of the {} from its first command to its last: kernels {}, transfers {}, both at once {}",
            share(any.total()),
            units::time(extent),
            share(kernels.total()),
            share(transfers.total()),
            share(kernels.shared_with(&transfers)),
        ),
    };
    let commands = timeline.commands.iter();
    let items = commands.filter(|command| devices.binary_search(&timeline.device_of(command)).is_ok()).map(
        |command| Item {
            name: &timeline.names[command.name],
            kind: Some(command.kind),
            count: 1,
            time: command.duration(),
            bytes: command.bytes,
            call: command.call,
        },
    );
    Table { title, remark, rows: rows(items) }
}

fn host_table(timeline: &Timeline) -> Table {
    let outermost = || timeline.calls.iter().filter(|call| call.depth == 0);
    let blocked = match outermost().find(|call| call.blocks && call.status.is_none()) {
        Some(hung) => format!("and then blocked in `{}` until the program ended", hung.function),
        None => format!(
            "{} of it blocked on commands",
            units::time(outermost().filter(|call| call.blocks).map(|call| call.duration()).sum())
        ),
    };
    let remark = format!(
        "{} in OpenCL calls on {}, {blocked}",
        units::time(outermost().map(|call| call.duration()).sum()),
        counted(timeline.tracks.iter().filter(|track| track.queue.is_none()).count() as u64, "thread"),
    );
    let items = timeline.calls.iter().enumerate().map(|(index, call)| Item {
        name: call.function,
        kind: None,
        count: call.count.into(),
        time: call.duration(),
        bytes: 0,
        call: index,
    });
    Table { title: "host".into(), remark, rows: rows(items) }
}
