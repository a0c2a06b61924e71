//! Files that users have stored keep their meaning. Those in `released/` were made by version 0.1.0, or accepted by
//! it, and are never made again. Only their paths were shortened.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released");

/// The place and the type of every value. Trace events are told apart by their phase.
fn fields(value: &Value, place: &str, found: &mut BTreeSet<(String, &'static str)>) {
    let kind = match value {
        Value::Null => "any type",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            for item in items {
                fields(item, &format!("{place}[{}]", item["ph"].as_str().unwrap_or("")), found);
            }
            "list"
        }
        Value::Object(members) => {
            members.iter().for_each(|(name, member)| fields(member, &format!("{place}.{name}"), found));
            "object"
        }
    };
    found.extend([(place.into(), kind), (place.into(), "any type")]);
}

#[track_caller]
fn assert_keeps_fields(file: &str, today: &Value, version: &str) {
    let released: Value = serde_json::from_slice(&fs::read(format!("{RELEASED}/{file}")).unwrap()).unwrap();
    let [before, now] = [&released, today].map(|value| {
        let mut found = BTreeSet::new();
        fields(value, "", &mut found);
        found
    });
    let lost: Vec<_> = before.difference(&now).collect();
    assert!(lost.is_empty(), "{file} has fields that are gone or have another type: {lost:?}");
    assert_eq!(today.pointer(version), Some(released.pointer(version).unwrap()));
}

/// Checks programs whose findings and notices have every field between them.
fn check_samples(test: &str, flags: &[&str]) -> Run {
    let cases =
        ["producer-overtakes-consumer", "argument-released-before-launch", "download-waits-for-a-user-event"];
    let [a, b, c] =
        cases.map(|case| compile(format!("{CASES}/{case}.c"), &format!("{test}-{case}"), &["-lOpenCL"]));
    check().flags(flags).run(&["sh", "-c", r#""$0" bug; "$1"; "$2"; "$3""#, app(), &a, &b, &c])
}

#[test]
fn a_report_keeps_every_field() {
    assert_keeps_fields("report.json", &check_samples("report", &[]).report, "/version");
}

#[test]
fn a_suppression_file_still_suppresses() {
    let run = check_samples("suppressed", &["--suppressions", &format!("{RELEASED}/suppressions.toml")]);
    assert!(run.has(0, &[]).report["suppressed"].as_u64().unwrap() >= 3);
    assert!(!run.stderr.contains("matched nothing"), "{}", run.stderr);
}

#[test]
fn a_chrome_trace_keeps_every_field() {
    let program = compile(format!("{PROGRAMS}/../../trace/programs/app.c"), "released-traced", &["-lOpenCL"]);
    let trace = built("released-trace.json");
    let mut clinch = Command::new(CLINCH);
    clinch.args(["trace", "--output"]).arg(&trace);
    tool(clinch.args(["--", "sh", "-c", r#""$0" chain; "$0" every_kind; "$0" tables"#, &program]));
    let today = serde_json::from_slice(&fs::read(trace).unwrap()).unwrap();
    assert_keeps_fields("trace.json", &today, "/otherData/clinch/version");
}
