//! Puts the stored Chrome traces of several ranks on one timeline.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::chrome::VERSION;
use crate::{output, stored};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace<Events> {
    trace_events: Events,
    other_data: OtherData,
}

#[derive(Deserialize)]
struct OtherData {
    clinch: About,
}

#[derive(Deserialize)]
struct About {
    version: u32,
    command: Vec<String>,
    notes: Vec<String>,
    slow: Vec<Map<String, Value>>,
    host: Option<String>,
    rank: Option<u32>,
    began: Option<u64>,
}

const WHAT: &str = "a trace from `clinch trace --output`";

/// Writes one trace with the events of all `files`. Only one of them is in memory at a time.
pub fn write(path: &Path, files: &[PathBuf]) -> Result<()> {
    let mut all = Vec::new();
    for file in files {
        let about = stored::read::<Trace<serde::de::IgnoredAny>>(file, WHAT)?.other_data.clinch;
        ensure!(
            about.version == VERSION,
            "{} has version {}, and this clinch reads {VERSION}",
            file.display(),
            about.version
        );
        all.push((about, file));
    }
    all.sort_by_key(|(about, _)| about.rank);
    let began = all.iter().filter_map(|(about, _)| about.began).min();
    let (mut notes, mut slow, mut numbers) = (Vec::new(), Vec::new(), Numbers::default());
    if all.iter().map(|(about, _)| &about.host).collect::<HashSet<_>>().len() > 1 {
        notes.push("the times of different hosts agree only as well as their clocks do".to_owned());
    }
    output::write(path, |out| {
        let mut separator = "{\"traceEvents\":[\n";
        for (about, file) in &mut all {
            let label = about.rank.map_or(file.display().to_string(), |rank| format!("rank {rank}"));
            let label = about.host.iter().fold(label, |label, host| format!("{label} on {host}"));
            let trace: Trace<Vec<Map<_, _>>> = stored::read(file, WHAT).map_err(std::io::Error::other)?;
            let delay = about.began.zip(began).map_or(0, |(own, first)| own - first);
            numbers.begin_file();
            for mut event in trace.trace_events {
                numbers.adjust(&mut event, delay as f64, &label);
                write!(out, "{}{}", std::mem::replace(&mut separator, ",\n"), Value::Object(event))?;
            }
            notes.extend(
                about
                    .began
                    .is_none()
                    .then(|| format!("{label}: it does not say when it began, so it starts at 0")),
            );
            notes.extend(about.notes.iter().map(|note| format!("{label}: {note}")));
            about.slow.iter_mut().for_each(|item| _ = item.entry("rank").or_insert(about.rank.into()));
            slow.append(&mut about.slow);
        }
        let command = all.first().map(|(about, _)| &about.command);
        let about = json!({"clinch": {"version": VERSION, "command": command, "notes": notes, "slow": slow, "began": began}});
        writeln!(out, "{}\n],\n\"otherData\":{about}}}", separator.trim_start_matches(",\n"))
    })
}

/// Keeps the processes and the arrows of different files apart.
#[derive(Default)]
struct Numbers {
    taken_pids: HashSet<u64>,
    /// What each process of the current file is called in the result.
    pids: HashMap<u64, u64>,
    first_arrow: u64,
    next_arrow: u64,
}

impl Numbers {
    fn begin_file(&mut self) {
        (self.pids, self.first_arrow) = (HashMap::new(), self.next_arrow);
    }

    fn adjust(&mut self, event: &mut Map<String, Value>, delay: f64, label: &str) {
        if let Some(pid) = event.get("pid").and_then(Value::as_u64) {
            // Processes on different hosts may have the same number.
            let free = || (pid..).find(|&free| self.taken_pids.insert(free)).unwrap_or(pid);
            event.insert("pid".into(), (*self.pids.entry(pid).or_insert_with(free)).into());
        }
        if let Some(time) = event.get("ts").and_then(Value::as_f64) {
            event.insert("ts".into(), (time + delay).into());
        }
        if let Some(id) =
            event.get("id").and_then(Value::as_u64).map(|id| id.saturating_add(self.first_arrow))
        {
            self.next_arrow = self.next_arrow.max(id.saturating_add(1));
            event.insert("id".into(), id.into());
        }
        if event.get("name").is_some_and(|name| name == "process_name")
            && let Some(Value::String(name)) = event.get_mut("args").and_then(|args| args.get_mut("name"))
        {
            *name = format!("{label}: {name}");
        }
    }
}
