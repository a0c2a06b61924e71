//! The options that `clinch check` and `clinch report` share: which findings count, and where the report goes.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clinch_model::Severity;

use super::baseline::Baseline;
use super::{Finding, Report, json, sarif};
use crate::launch::Ending;
use crate::suppress::{self, Suppressions};
use crate::trace::timeline::Timeline;
use crate::{html, output};

#[derive(clap::Args)]
pub struct Options {
    /// Also write the report as JSON. In a name, %p is the process, %h the host, and %q{NAME} a variable; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write the report as SARIF 2.1.0, for code scanning
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Also write the report as one page, which needs no network
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Add the pedantic findings, and fail on warnings too
    #[arg(long)]
    pub strict: bool,
    /// Leave out the findings that this TOML file lists; may be given more than once
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Write such a file, with an entry for each finding
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
    /// Fail only on findings that this JSON report does not have, even if their lines have moved
    #[arg(long, value_name = "REPORT")]
    baseline: Option<PathBuf>,
    /// Show every frame of every stack
    #[arg(long)]
    pub full_stacks: bool,
    /// Show only the last line of the report
    #[arg(long, short)]
    pub quiet: bool,
}

impl Options {
    /// Reads the files that the options name, and makes sure that the outputs harm neither the `inputs` nor the `command`.
    pub fn prepare(
        &mut self,
        inputs: &[&PathBuf],
        command: &[OsString],
    ) -> Result<(Suppressions, Option<Baseline>)> {
        let suppressions = Suppressions::read(&self.suppressions)?;
        let baseline = self.baseline.as_deref().map(json::read).transpose()?.map(Baseline::of);
        let inputs: Vec<_> = inputs.iter().copied().chain(&self.suppressions).chain(&self.baseline).collect();
        output::prepare(
            [&mut self.json, &mut self.sarif, &mut self.html, &mut self.write_suppressions],
            &inputs,
            command,
        )?;
        Ok((suppressions, baseline))
    }

    pub fn has_standard_output(&self) -> bool {
        output::has_standard_output([&self.json, &self.sarif, &self.html, &self.write_suppressions])
    }

    /// Writes every output, even if one of them fails.
    pub fn write(&self, report: &Report, timeline: impl FnOnce() -> Result<Timeline>) -> Result<()> {
        let written = [
            self.json.as_ref().map(|path| output::write_json(path, &json::document(report))),
            self.sarif.as_ref().map(|path| output::write_json(path, &sarif::document(report))),
            self.html.as_ref().map(|path| html::write_report(path, &timeline()?, report)),
            self.write_suppressions.as_ref().map(|path| suppress::write(path, &report.findings)),
        ];
        written.into_iter().flatten().collect()
    }

    /// Whether a finding fails the run, if it is new.
    pub fn fails_on(&self, finding: &Finding) -> bool {
        self.strict || finding.severity == Severity::Error
    }

    /// The exit status. It is an error if clinch could not do its job in the run.
    pub fn status(&self, report: &Report) -> Result<u8> {
        if let Some(failure) = &report.failure {
            bail!("{failure}");
        }
        let failed = report.new_findings().any(|finding| self.fails_on(finding));
        Ok(if failed { 1 } else { report.ending.map_or(0, Ending::status) })
    }
}
