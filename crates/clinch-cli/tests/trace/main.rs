//! `clinch trace` and the HTML pages, on a real driver and in a real browser.

#![cfg(supported)]

mod browser;
mod page;
mod recording;
mod summary;
#[allow(dead_code, reason = "the tests of `check` use the rest")]
#[path = "../cli/support.rs"]
mod support;

use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use support::{CLINCH, Check, Run};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/trace/programs");

fn app() -> &'static str {
    static APP: LazyLock<String> =
        LazyLock::new(|| support::compile(format!("{PROGRAMS}/app.c"), "traced-app", &["-lOpenCL"]));
    &APP
}

/// The line of `programs/app.c` that ends in this comment.
fn line_of(comment: &str) -> usize {
    let marked = |line: &str| line.ends_with(&format!("// {comment}"));
    include_str!("programs/app.c").lines().position(marked).unwrap() + 1
}

/// A run of `clinch trace` whose report is the Chrome trace.
fn trace() -> Check {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(CLINCH);
    command.current_dir(&directory).env("NO_COLOR", "1").args(["trace", "--output", "report.json"]);
    Check { command, directory }
}

fn traced(scenario: &str) -> Run {
    let run = trace().run(&[app(), scenario]);
    assert_eq!(run.status, 0, "{}", run.stderr);
    run
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
