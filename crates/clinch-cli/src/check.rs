//! `clinch check`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clinch_model::record::Mode;
use clinch_model::{Record, Severity};

use crate::launch::{Launcher, Reaction};
use crate::report::Collector;

#[derive(clap::Args)]
pub struct Args {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Add the pedantic findings, and fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Stop the program after this long
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<u8> {
    let mut report = Collector::default();
    let mut launcher = Launcher::new(&args.command, &[Mode::Check])?;
    if let Some(seconds) = args.timeout {
        launcher.time_limit(Duration::from_secs(seconds));
    }
    let outcome = launcher.run(|envelope| {
        let stuck =
            matches!(&envelope.record, Record::Finding(f) if f.stalled && f.severity == Severity::Error);
        report.absorb(envelope);
        if stuck { Reaction::Kill } else { Reaction::Continue }
    })?;
    report.finish();
    report.findings.retain(|finding| args.strict || !finding.pedantic);
    for finding in &report.findings {
        eprintln!("{}[{}]: {}", finding.severity.name(), finding.rule, finding.message);
        for site in &finding.sites {
            let frame = site.frame().cloned().unwrap_or_default();
            let place = frame.file.as_deref().or(frame.module_name()).unwrap_or("?");
            eprintln!("  {} by {} at {place}:{}", site.role, site.call, frame.line.unwrap_or(0));
        }
    }
    for notice in &report.notices {
        eprintln!("note: {}", notice.message);
    }
    if !outcome.saw_opencl {
        eprintln!("error: the program was never seen calling OpenCL in {:?}", outcome.elapsed);
    }
    if let Some(path) = &args.json {
        std::fs::write(path, serde_json::json!({"version": 1, "findings": report.findings}).to_string())?;
    }
    let failed = report.findings.iter().any(|finding| args.strict || finding.severity == Severity::Error);
    Ok(if failed { 1 } else { outcome.ending.status() })
}
