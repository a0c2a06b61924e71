//! The report as JSON. Fields may be added, but none is ever removed or given another meaning.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Crash, Finding, Notice, Report};
use crate::launch::Ending;
use crate::stored;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<'a> {
    version: u32,
    findings: Cow<'a, [Finding]>,
    notices: Cow<'a, [Notice]>,
    suppressed: u64,
    run: Run<'a>,
}

#[derive(Serialize, Deserialize)]
struct Run<'a> {
    command: Cow<'a, [String]>,
    ending: Option<EndingKind>,
    status: Option<u8>,
    processes: usize,
    calls: Option<u64>,
    failure: Option<String>,
    #[serde(default)]
    crashes: Cow<'a, [Crash]>,
    host: Option<String>,
    rank: Option<u32>,
    job_size: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum EndingKind {
    Exited,
    Signalled,
    TimedOut,
    Interrupted,
}

/// What tells a later format, or a trace, from a damaged report.
#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
    #[serde(rename = "traceEvents")]
    trace_events: Option<IgnoredAny>,
}

pub fn document(report: &Report) -> impl Serialize {
    let ending = report.ending.map(|ending| match ending {
        Ending::Exited(_) => EndingKind::Exited,
        Ending::Signalled(_) => EndingKind::Signalled,
        Ending::TimedOut => EndingKind::TimedOut,
        Ending::Interrupted(_) => EndingKind::Interrupted,
    });
    let run = Run {
        command: Cow::from(&report.command),
        ending,
        status: report.ending.map(Ending::status),
        processes: report.processes,
        calls: report.calls,
        failure: report.failure.clone(),
        crashes: Cow::from(&report.crashes),
        host: report.host.clone(),
        rank: report.rank,
        job_size: report.job_size,
    };
    let Report { findings, notices, suppressed, .. } = report;
    Document {
        version: VERSION,
        findings: findings.into(),
        notices: notices.into(),
        suppressed: *suppressed,
        run,
    }
}

/// Reads a report that this release or an earlier one has written.
pub fn read(path: &Path) -> Result<Report> {
    const WHAT: &str = "a report from `clinch check --json`";
    let document: Result<Document> = stored::read(path, WHAT);
    let version = match &document {
        Ok(document) => Some(document.version),
        Err(_) => match stored::read(path, WHAT) {
            Ok(Header { trace_events: Some(_), .. }) => {
                bail!("{} is a trace; to merge traces, add `--output FILE`", path.display())
            }
            header => header.ok().and_then(|header| header.version),
        },
    };
    let version = version.unwrap_or(VERSION);
    ensure!(version == VERSION, "{} has version {version}, and this clinch reads {VERSION}", path.display());
    let Document { findings, notices, suppressed, run, .. } = document?;
    let status = || {
        run.status.map(i32::from).with_context(|| format!("{} has an ending with no status", path.display()))
    };
    let ending = match run.ending {
        None => None,
        Some(EndingKind::Exited) => Some(Ending::Exited(status()?)),
        Some(EndingKind::Signalled) => Some(Ending::Signalled(status()? % 128)),
        Some(EndingKind::TimedOut) => Some(Ending::TimedOut),
        Some(EndingKind::Interrupted) => Some(Ending::Interrupted(status()? % 128)),
    };
    let Run { command, processes, calls, failure, crashes, host, rank, job_size, .. } = run;
    let (command, findings, notices, crashes) =
        (command.into(), findings.into(), notices.into(), crashes.into());
    Ok(Report {
        command,
        ending,
        failure,
        findings,
        notices,
        crashes,
        suppressed,
        processes,
        calls,
        host,
        rank,
        job_size,
    })
}
