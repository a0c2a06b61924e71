//! Gives processes a place for their logs, and reads them once the run is over.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use clinch_model::Record;
use clinch_model::record::{Envelope, Process};
use clinch_model::trace::{CHUNK_BYTES, DIRECTORY_VARIABLE, Entry};

use super::replay::Replay;
use super::timeline::{self, Timeline};
use crate::launch::{Launcher, Scratch};
use crate::symbols::Symbolizer;

pub struct Recorder {
    directory: Scratch,
    symbols: Symbolizer,
    /// The log of each process, in the order in which they began.
    logs: Vec<(Process, String)>,
    programs: HashMap<Process, String>,
    stopped: BTreeMap<Process, String>,
}

impl Recorder {
    /// Has the launcher's processes log here. One of its modes must be the trace.
    pub fn attach(launcher: &mut Launcher) -> Result<Recorder> {
        let directory = Scratch::new()?;
        launcher.env(DIRECTORY_VARIABLE, directory.for_program());
        Ok(Recorder {
            directory,
            symbols: Symbolizer::default(),
            logs: Vec::new(),
            programs: HashMap::new(),
            stopped: BTreeMap::new(),
        })
    }

    pub fn absorb(&mut self, envelope: &Envelope) {
        self.symbols.absorb(envelope);
        let process = envelope.process;
        match &envelope.record {
            Record::Started { command } => {
                let program = command.first().and_then(|program| program.rsplit('/').next());
                self.programs.extend(program.map(|program| (process, program.into())));
            }
            Record::TraceBegan { file } => self.logs.push((process, file.clone())),
            Record::TraceStopped { reason } => drop(self.stopped.insert(process, reason.clone())),
            _ => {}
        }
    }

    pub fn finish(mut self) -> Result<Timeline> {
        let mut timeline = Timeline::default();
        for (id, file) in &self.logs {
            let name = self.programs.get(id).map_or("forked process", String::as_str).into();
            let (calls, commands) = (timeline.calls.len(), timeline.commands.len());
            let process =
                timeline::Process { id: *id, name, calls: calls..calls, commands: commands..commands };
            let mut replay = Replay::new(&mut timeline, &mut self.symbols, process);
            read(&self.directory.for_program().join(file), |entry| replay.step(entry))
                .with_context(|| format!("cannot read the trace of process {}", id.pid))?;
            replay.finish();
        }
        for (process, reason) in &self.stopped {
            timeline.notes.push(format!("the record of process {} ends early: {reason}", process.pid));
        }
        let origin = timeline.calls.iter().map(|call| call.start).min().unwrap_or(0);
        timeline.began = calendar_time(origin);
        let calls = timeline.calls.iter_mut().flat_map(|call| [&mut call.start, &mut call.end]);
        let commands =
            timeline.commands.iter_mut().flat_map(|command| [&mut command.start, &mut command.end]);
        calls.chain(commands).for_each(|time| *time -= origin);
        Ok(timeline)
    }
}

/// The microseconds since 1970 at a time of the clock that the logs use.
fn calendar_time(logged: timeline::Time) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` may be written.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    let ago = Duration::from_nanos((now.tv_sec * 1_000_000_000 + now.tv_nsec - logged).max(0) as u64);
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(ago).as_micros() as u64
}

fn read(path: &Path, mut visit: impl FnMut(Entry)) -> io::Result<()> {
    let (file, mut chunk) = (File::open(path)?, Vec::with_capacity(CHUNK_BYTES));
    while (&file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
        let mut rest = &chunk[..];
        while let Ok((entry, after)) = postcard::take_from_bytes(rest)
            && !matches!(entry, Entry::End)
        {
            visit(entry);
            rest = after;
        }
        chunk.clear();
    }
    Ok(())
}
