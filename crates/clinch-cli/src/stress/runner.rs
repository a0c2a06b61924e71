//! One run of the program under given settings.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use clinch_model::record::Mode;
use clinch_model::stress::{SETTINGS_VARIABLE, Settings};
use clinch_model::{Record, Rule};

use super::input::Input;
use crate::launch::{Ending, Launcher, Outcome, Reaction};
use crate::report::terminal::show_crashes;
use crate::report::{Collector, Report};

pub struct Run {
    pub outcome: Outcome,
    /// Its findings are stalls, and the reasons for which the driver faulted.
    pub report: Report,
}

impl Run {
    /// A fault or a stall in a child counts even if its parent ignores it.
    pub fn failed(&self) -> bool {
        self.outcome.ending != Ending::Exited(0) || !self.report.findings.is_empty()
    }

    pub fn stalled(&self) -> bool {
        self.report.findings.iter().any(|finding| finding.rule == Rule::MissingFlush)
    }
}

pub struct Runner {
    launcher: Launcher,
    input: Input,
    time_limit: Duration,
}

impl Runner {
    pub fn new(command: &[OsString], time_limit: Duration) -> Result<Runner> {
        Ok(Runner {
            launcher: Launcher::new(command, &[Mode::Stress])?,
            input: Input::of_this_process(),
            time_limit,
        })
    }

    /// Discards the output of later runs.
    pub fn silence(&mut self) {
        self.launcher.stdio(|command| {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        });
    }

    /// Lowers the time limit of later runs.
    pub fn hurry(&mut self, limit: Duration) {
        self.time_limit = self.time_limit.min(limit);
    }

    pub fn run(&mut self, settings: Settings) -> Result<Run> {
        let input = self.input.again()?;
        self.launcher.env(SETTINGS_VARIABLE, settings.encode()).time_limit(self.time_limit).stdio(
            |command| {
                command.stdin(input);
            },
        );
        let (mut collector, mut certain) = (Collector::default(), false);
        let outcome = self.launcher.run(|envelope| {
            let stuck = matches!(&envelope.record, Record::Finding(finding) if finding.stalled);
            certain |= matches!(envelope.record, Record::Finding(_));
            collector.absorb(envelope);
            if stuck { Reaction::Kill } else { Reaction::Continue }
        });
        let mut report = collector.finish(Vec::new(), outcome.as_ref().ok().map(|outcome| outcome.ending));
        let outcome = outcome.inspect_err(|_| show_crashes(&report))?;
        // A stall that was only suspected explains a run that was cut short, and no other.
        if !certain && outcome.ending == Ending::Exited(0) {
            report.findings.clear();
        }
        Ok(Run { outcome, report })
    }
}
