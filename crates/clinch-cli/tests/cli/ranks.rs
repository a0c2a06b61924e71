//! Many processes: a file for each, and `clinch report` to make one of them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released");

fn clinch_in(directory: &Path, rank: Option<u32>, arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(CLINCH);
    command
        .current_dir(directory)
        .env("NO_COLOR", "1")
        .env("PMI_SIZE", "4")
        .envs(rank.map(|rank| ("PMI_RANK", rank.to_string())));
    let output = command.args(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_reports_of_four_ranks_become_one() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    for (rank, how) in (0..).zip(["bug", "bug", "fine", "bug"]) {
        let (_, said) =
            clinch_in(here, Some(rank), &["check", "--quiet", "--json", "r%q{PMI_RANK}.json", app(), how]);
        assert_eq!(said.lines().count(), 1, "{said}");
    }
    let (status, said) = clinch_in(
        here,
        None,
        &["report", "--json", "all.json", "--html", "all.html", "r3.json", "r2.json", "r1.json", "r0.json"],
    );
    assert!(
        status == 1 && said.contains("this was found on ranks 0, 1, 3") && said.contains("from 4 processes"),
        "{said}"
    );
    let findings = &read_json(here.join("all.json"))["findings"];
    assert_eq!(
        (&findings[0]["ranks"], &findings[0]["count"], &findings[1]),
        (&json!([0, 1, 3]), &json!(3), &Value::Null)
    );
    assert_eq!(clinch_in(here, None, &["report", "r2.json"]).0, 0);
    let (_, partly) = clinch_in(here, None, &["report", "r0.json", "r2.json"]);
    assert!(
        partly.contains("unchecked: ranks 1, 3 of this job of 4") && !said.contains("of this job"),
        "{partly}"
    );
    assert_eq!(clinch_in(here, None, &["report", "--baseline", "all.json", "r0.json", "r2.json"]).0, 0);
    assert!(
        clinch_in(here, None, &["check", "--json", "%q{NO_SUCH_NAME}", app()])
            .1
            .contains("NO_SUCH_NAME, which is not set")
    );
}

#[test]
fn a_report_of_the_first_release_is_read_whole() {
    let directory = tempfile::tempdir().unwrap();
    let (here, released) = (directory.path(), format!("{RELEASED}/report.json"));
    assert_eq!(clinch_in(here, None, &["report", "--strict", "--json", "again.json", &released]).0, 1);
    let (before, after) = (read_json(&released), read_json(here.join("again.json")));
    for field in ["findings", "notices", "suppressed"] {
        assert_eq!(after[field], before[field]);
    }
    before["run"]
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&after["run"][field], value));

    let saved = format!("\u{feff}{}", fs::read_to_string(&released).unwrap().replace('\n', "\r\n"));
    fs::write(here.join("saved.json"), saved).unwrap();
    assert!(
        clinch_in(here, None, &["report", "saved.json", "again.json"])
            .1
            .contains("this was found in saved.json, again.json")
    );
}

#[test]
fn a_file_that_is_no_report_is_refused_with_the_cause() {
    let directory = tempfile::tempdir().unwrap();
    let trace = fs::read_to_string(format!("{RELEASED}/trace.json")).unwrap();
    for (text, cause) in [
        ("", "is empty"),
        ("{\"version\": 2}", "has version 2"),
        ("{\"version\": 1", "is not a report"),
        (&trace, "add `--output FILE`"),
    ] {
        fs::write(directory.path().join("file"), text).unwrap();
        let (status, said) = clinch_in(directory.path(), None, &["report", "file"]);
        assert!(status == 125 && said.contains(cause), "{said}");
    }
}

#[test]
fn the_traces_of_several_ranks_become_one_timeline() {
    let directory = tempfile::tempdir().unwrap();
    let (here, released) = (directory.path(), format!("{RELEASED}/trace.json"));
    for rank in 0..2 {
        assert_eq!(clinch_in(here, Some(rank), &["trace", "-o", "t%q{PMI_RANK}.json", app(), "fine"]).0, 0);
    }
    let files = ["t0.json", "t1.json", &released, &released];
    assert_eq!(
        clinch_in(here, None, &[&["report", "-o", "all.json"][..], &files].concat()),
        (0, String::new())
    );
    let events = |file: &str| read_json(here.join(file))["traceEvents"].as_array().unwrap().clone();
    let all = events("all.json");
    assert_eq!(all.len(), files.iter().map(|file| events(file).len()).sum::<usize>());

    let named: Vec<_> = all.iter().filter(|event| event["name"] == "process_name").collect();
    assert_eq!(
        named.iter().map(|event| event["pid"].as_u64()).collect::<std::collections::HashSet<_>>().len(),
        named.len()
    );
    let times_of = |rank: &str| {
        let pid = &named
            .iter()
            .find(|event| event["args"]["name"].as_str().unwrap().starts_with(rank))
            .unwrap()["pid"];
        all.iter().filter(move |event| &event["pid"] == pid).filter_map(|event| event["ts"].as_f64())
    };
    assert!(times_of("rank 0").fold(0.0, f64::max) < times_of("rank 1").fold(f64::MAX, f64::min));
    let arrows: Vec<_> =
        all.iter().filter(|event| event["ph"] == "s").map(|event| event["id"].as_u64()).collect();
    assert_eq!(arrows.iter().collect::<std::collections::HashSet<_>>().len(), arrows.len());
}
