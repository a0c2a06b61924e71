//! `clinch check`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::ValueHint;
use clinch_model::record::{Envelope, Mode, Process};
use clinch_model::{Record, Severity};

use crate::html;
use crate::launch::{self, Launcher, Outcome, Reaction};
use crate::output;
use crate::report::terminal::Terminal;
use crate::report::{Collector, json, sarif};
use crate::suppress::Suppressions;
use crate::trace::Recorder;
use crate::trials::Trials;

/// A finding is held back this long, so that a short run gets one tidy report and a long or hung one is not mute.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Also write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write the report as SARIF 2.1.0, for code scanning
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Also write the report as one page with a timeline, which needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also try launches on copies of their memory, to find overruns, unset bytes and wrong access flags
    #[arg(long)]
    kernels: bool,
    /// Add the pedantic findings, and fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Leave out the findings that this TOML file lists; may be given more than once
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Kill the program after this long, and report what was found by then
    #[arg(long, value_name = "SECONDS", value_parser = launch::parse_seconds)]
    timeout: Option<Duration>,
    /// Do not fail if the program never calls OpenCL
    #[arg(long)]
    allow_no_opencl: bool,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<u8> {
    let suppressions = Suppressions::read(&args.suppressions)?;
    let outputs: Vec<_> = [&args.json, &args.sarif, &args.html].into_iter().flatten().collect();
    for (index, path) in outputs.iter().enumerate() {
        if outputs[..index].contains(path) || args.suppressions.contains(path) {
            bail!("{} is named twice; give each report a file of its own", path.display());
        }
        output::ensure_writable(path)?;
    }

    let modes: &[Mode] = if args.html.is_some() { &[Mode::Check, Mode::Trace] } else { &[Mode::Check] };
    let mut launcher = Launcher::new(&args.command, modes)?;
    let mut recorder = args.html.as_ref().map(|_| Recorder::attach(&mut launcher)).transpose()?;
    let trials = args.kernels.then(|| Trials::attach(&mut launcher)).transpose()?;
    if let Some(limit) = args.timeout {
        launcher.time_limit(limit);
    }
    let mut watch = Watch::new(Collector::new(args.strict, suppressions));
    let outcome = launcher.run_ticking(|envelope| {
        if let (Some(recorder), Some(envelope)) = (&mut recorder, &envelope) {
            recorder.absorb(envelope);
        }
        trials.iter().filter(|_| envelope.is_none()).for_each(Trials::serve);
        watch.step(envelope)
    });

    let command = args.command.iter().map(|word| word.to_string_lossy().into()).collect();
    let mut report = watch.collector.finish(command, outcome.as_ref().ok().map(|outcome| outcome.ending));
    let outcome = outcome.and_then(|outcome| require_opencl(&args, outcome));
    report.failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
    watch.terminal.conclude(&report);

    let written = [
        args.json.as_ref().map(|path| output::write_json(path, &json::document(&report))),
        args.sarif.as_ref().map(|path| output::write_json(path, &sarif::document(&report))),
        args.html
            .as_ref()
            .zip(recorder)
            .map(|(path, recorder)| html::write_report(path, &recorder.finish()?, &report)),
    ];
    let outcome = outcome?;
    written.into_iter().flatten().collect::<Result<()>>()?;
    let failed = report.findings.iter().any(|finding| args.strict || finding.severity == Severity::Error);
    Ok(if failed { 1 } else { outcome.ending.status() })
}

/// Keeps a run in which nothing was checked from passing.
fn require_opencl(args: &Args, outcome: Outcome) -> Result<Outcome> {
    if outcome.saw_opencl || args.allow_no_opencl {
        return Ok(outcome);
    }
    let program = &args.command[0];
    if let Some(obstacle) = launch::obstacle(program) {
        bail!("nothing was checked: clinch cannot get into `{}`, which {obstacle}", program.display());
    }
    if outcome.ending.status() == 0 {
        bail!(
            "nothing was checked: `{}` was never seen calling OpenCL\n\
             if it should have, see whether `clinch devices` lists a device; if not, pass `--allow-no-opencl`",
            program.display()
        );
    }
    Ok(outcome)
}

/// Follows a run while it lasts.
struct Watch {
    collector: Collector,
    terminal: Terminal,
    /// When each finding of the collector came.
    arrivals: Vec<Instant>,
    /// How many of them have been shown.
    shown: usize,
    /// The provisional findings that have been shown.
    suspected: Vec<(Process, u64)>,
}

impl Watch {
    fn new(collector: Collector) -> Watch {
        Watch {
            collector,
            terminal: Terminal::default(),
            arrivals: Vec::new(),
            shown: 0,
            suspected: Vec::new(),
        }
    }

    fn step(&mut self, envelope: Option<Envelope>) -> Reaction {
        let Some(envelope) = envelope else {
            self.show(self.arrivals.partition_point(|arrival| arrival.elapsed() > PATIENCE));
            return Reaction::Continue;
        };
        let mut reaction = Reaction::Continue;
        if let Record::Finding(raw) | Record::Provisional { finding: raw, .. } = &envelope.record
            && raw.stalled
            && let Some(finding) = self.collector.resolve(envelope.process, raw)
        {
            self.show(self.arrivals.len());
            self.terminal.show(&finding);
            if let Record::Provisional { id, .. } = envelope.record {
                self.suspected.push((envelope.process, id));
            }
            if finding.severity == Severity::Error && matches!(envelope.record, Record::Finding(_)) {
                output::say("clinch: the process can never go on, so it is being killed");
                reaction = Reaction::Kill;
            }
        }
        if let Record::Withdrawn { id } = envelope.record
            && self.suspected.extract_if(.., |shown| *shown == (envelope.process, id)).count() > 0
        {
            output::say("clinch: that wait has ended after all, so it does not count");
        }
        self.collector.absorb(envelope);
        self.arrivals.resize_with(self.collector.findings.len(), Instant::now);
        reaction
    }

    fn show(&mut self, count: usize) {
        while self.shown < count {
            self.terminal.show(&self.collector.findings[self.shown]);
            self.shown += 1;
        }
    }
}
