//! The report as JSON. Fields may be added, but none is ever removed or given another meaning.

use serde::Serialize;

use super::{Crash, Finding, Notice, Report};
use crate::launch::Ending;

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    findings: &'a [Finding],
    notices: &'a [Notice],
    suppressed: u64,
    run: Run<'a>,
}

#[derive(Serialize)]
struct Run<'a> {
    command: &'a [String],
    ending: Option<&'static str>,
    status: Option<u8>,
    processes: usize,
    calls: Option<u64>,
    failure: Option<&'a str>,
    crashes: &'a [Crash],
}

pub fn document(report: &Report) -> impl Serialize {
    let ending = report.ending.map(|ending| match ending {
        Ending::Exited(_) => "exited",
        Ending::Signalled(_) => "signalled",
        Ending::TimedOut => "timed-out",
        Ending::Interrupted(_) => "interrupted",
    });
    let run = Run {
        command: &report.command,
        ending,
        status: report.ending.map(Ending::status),
        processes: report.processes,
        calls: report.calls,
        failure: report.failure.as_deref(),
        crashes: &report.crashes,
    };
    let Report { findings, notices, suppressed, .. } = report;
    Document { version: VERSION, findings, notices, suppressed: *suppressed, run }
}
