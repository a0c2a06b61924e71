//! `clinch check`.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::ValueHint;
use clinch_model::record::{Envelope, Mode, Process};
use clinch_model::{Record, Severity};

use crate::launch::{self, Launcher, Outcome, Reaction};
use crate::output;
use crate::questions::Questions;
use crate::report::baseline::Baseline;
use crate::report::terminal::Terminal;
use crate::report::{Collector, Options};
use crate::trace::Recorder;
use crate::trials::Trials;

/// A finding is held back this long, so that a short run gets one tidy report and a long or hung one is not mute.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Also try launches on copies of their memory, to find overruns, unset bytes and wrong access flags
    #[arg(long)]
    kernels: bool,
    #[command(flatten)]
    options: Options,
    /// Kill the program after this long, and report what was found by then
    #[arg(long, value_name = "SECONDS", value_parser = launch::parse_seconds)]
    timeout: Option<Duration>,
    /// Do not fail if the program never calls OpenCL
    #[arg(long)]
    allow_no_opencl: bool,
    /// Tell the pytest plugin what each test has caused
    #[arg(long, hide = true)]
    answer_tests: bool,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(mut args: Args) -> Result<u8> {
    let (suppressions, baseline) = args.options.prepare(&[], &args.command)?;
    let modes: &[Mode] =
        if args.options.html.is_some() { &[Mode::Check, Mode::Trace] } else { &[Mode::Check] };
    let mut launcher = Launcher::new(&args.command, modes)?;
    let mut recorder = args.options.html.as_ref().map(|_| Recorder::attach(&mut launcher)).transpose()?;
    let trials = args.kernels.then(|| Trials::attach(&mut launcher)).transpose()?;
    let mut questions = args.answer_tests.then(|| Questions::attach(&mut launcher)).transpose()?;
    if let Some(limit) = args.timeout {
        launcher.time_limit(limit);
    }
    if args.options.has_standard_output() {
        launcher.stdio(|command| _ = command.stdout(std::io::stderr()));
    }
    let mut watch =
        Watch::new(Collector::new(args.options.strict, suppressions), Terminal::new(&args.options), baseline);
    let outcome = launcher.run_ticking(|envelope| {
        if let (Some(recorder), Some(envelope)) = (&mut recorder, &envelope) {
            recorder.absorb(envelope);
        }
        trials.iter().filter(|_| envelope.is_none()).for_each(Trials::serve);
        match (&mut questions, &envelope) {
            (Some(questions), Some(Envelope { process, record: Record::Started { .. }, .. })) => {
                questions.started(process.pid)
            }
            (Some(questions), Some(envelope)) => watch
                .failure_in(envelope, &args.options)
                .into_iter()
                .for_each(|text| questions.add(envelope.process.pid, text)),
            (Some(questions), None) => questions.answer(),
            (None, _) => {}
        }
        watch.step(envelope)
    });

    let command = args.command.iter().map(|word| word.to_string_lossy().into()).collect();
    let mut report = watch.collector.finish(command, outcome.as_ref().ok().map(|outcome| outcome.ending));
    let outcome = outcome.and_then(|outcome| require_opencl(&args, outcome));
    report.failure = outcome.err().map(|error| format!("{error:#}"));
    watch.baseline.iter().for_each(|baseline| baseline.apply(&mut report));
    watch.terminal.conclude(&report);

    let written = args.options.write(&report, || recorder.map_or(Ok(Default::default()), Recorder::finish));
    let status = args.options.status(&report)?;
    written.map(|()| status)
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
    baseline: Option<Baseline>,
    /// When each finding of the collector came.
    arrivals: Vec<Instant>,
    /// How many of them have been shown.
    shown: usize,
    /// The provisional findings that have been shown.
    suspected: Vec<(Process, u64)>,
}

impl Watch {
    fn new(collector: Collector, terminal: Terminal, baseline: Option<Baseline>) -> Watch {
        Watch { collector, terminal, baseline, arrivals: Vec::new(), shown: 0, suspected: Vec::new() }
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

    /// The text of the finding in a record, if that is one which fails a run.
    fn failure_in(&mut self, envelope: &Envelope, options: &Options) -> Option<String> {
        let Record::Finding(raw) = &envelope.record else { return None };
        let finding = self.collector.resolve(envelope.process, raw).filter(|it| options.fails_on(it))?;
        let is_known = self.baseline.as_mut().is_some_and(|baseline| baseline.has_room_for(&finding));
        (!is_known).then(|| self.terminal.render(&finding, &annotate_snippets::Renderer::plain()))
    }

    fn show(&mut self, count: usize) {
        while self.shown < count {
            let finding = &self.collector.findings[self.shown];
            if !self.baseline.as_ref().is_some_and(|baseline| baseline.may_have(finding)) {
                self.terminal.show(finding);
            }
            self.shown += 1;
        }
    }
}
