//! What gets into the Chrome trace, and that the program cannot tell.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{CASES, Run, check, compile};
use crate::{app, line_of, list, trace, traced};

fn events<'a>(run: &'a Run, phase: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&run.report["traceEvents"]).iter().filter(move |event| event["ph"] == phase)
}

fn commands(run: &Run) -> Vec<&Value> {
    events(run, "X").filter(|event| event["cat"] != "call").collect()
}

fn named<'a>(run: &'a Run, name: &str) -> &'a Value {
    events(run, "X").find(|event| event["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

fn span(event: &Value) -> (f64, f64) {
    let start = event["ts"].as_f64().unwrap();
    (start, start + event["dur"].as_f64().unwrap())
}

/// The names at the two ends of each arrow, found as a viewer finds them.
fn arrows<'a>(run: &'a Run, kind: &str) -> Vec<[&'a str; 2]> {
    let around = |end: &Value| {
        let time = end["ts"].as_f64().unwrap();
        let holds =
            |slice: &&Value| slice["tid"] == end["tid"] && span(slice).0 <= time && time <= span(slice).1;
        events(run, "X").find(holds).unwrap()["name"].as_str().unwrap()
    };
    let arrows = events(run, "s").zip(events(run, "f")).filter(|(tail, _)| tail["name"] == kind);
    let mut arrows: Vec<_> = arrows.map(|(tail, head)| [around(tail), around(head)]).collect();
    arrows.sort_unstable();
    arrows
}

#[test]
fn a_driver_that_locks_an_event_during_its_callbacks_does_not_hang() {
    let run =
        trace().env("RUSTICL_ENABLE", "llvmpipe").env("CASE_PLATFORM", "rusticl").run(&[app(), "callbacks"]);
    assert_eq!((run.status, commands(&run).len()), (0, 3), "{}", run.stderr);
}

#[test]
fn a_chain_has_its_threads_queues_times_and_arrows() {
    let run = traced("chain");
    assert_eq!(run.stdout, "5\n");
    let track = |name| {
        let names =
            |event: &&Value| event["name"] == "thread_name" && event["tid"] == named(&run, name)["tid"];
        let name = events(&run, "M").find(names).unwrap()["args"]["name"].as_str().unwrap();
        name.split(" on ").next().unwrap()
    };
    assert_eq!(
        ["clWaitForEvents", "clSetUserEventStatus", "add", "upload", "download"].map(track),
        ["thread 1", "thread 2", "queue 1", "queue 2", "queue 3"]
    );
    let [upload, add, download] = ["upload", "add", "download"].map(|name| span(named(&run, name)));
    let (enqueued, woke) =
        (span(named(&run, "clEnqueueWriteBuffer")).0, span(named(&run, "clWaitForEvents")).1);
    let order = [enqueued, upload.0, upload.1, add.0, add.1, download.0, download.1, woke];
    assert!(order.is_sorted() && add.0 < add.1, "{order:?}");
    assert_eq!(
        arrows(&run, "wait"),
        [
            ["add", "download"],
            ["clSetUserEventStatus", "upload"],
            ["download", "clWaitForEvents"],
            ["upload", "add"]
        ]
    );
    assert!(arrows(&run, "enqueue").contains(&["clEnqueueNDRangeKernel", "add"]));
    let source = named(&run, "upload")["args"]["source"].as_str().unwrap();
    assert!(source.ends_with(&format!("app.c:{}", line_of("chain's upload"))), "{source}");
    assert_eq!(named(&run, "add")["args"]["work_items"], json!([1 << 18, 1, 1]));
}

#[test]
fn every_kind_of_command_has_its_name_and_size() {
    let run = traced("every_kind");
    let seen: Vec<_> =
        commands(&run).iter().map(|command| json!([command["name"], command["args"]["bytes"]])).collect();
    let expected = json!([
        ["fill", 64],
        ["copy", 48],
        ["upload", 32],
        ["upload", 128],
        ["upload", 512],
        ["download", 256],
        ["map", 40],
        ["unmap", null],
        ["migrate", null],
        ["barrier", null],
        ["marker", null],
        ["add", null]
    ]);
    assert_eq!(seen, list(&expected));
    assert_eq!(named(&run, "clEnqueueReadBuffer")["args"]["error"], "CL_INVALID_VALUE");
}

#[test]
fn the_program_sees_what_it_sees_untraced() {
    let alone = String::from_utf8(Command::new(app()).arg("observe").output().unwrap().stdout).unwrap();
    assert!(alone.contains("times -7") && alone.ends_with("context died 1\n"), "{alone}");
    let run = traced("observe");
    assert_eq!(run.stdout, alone);
    assert!(commands(&run).iter().all(|command| command["args"]["state"] == "timed"));
}

#[test]
fn a_kill_loses_nothing() {
    let run = trace().run(&[app(), "crash"]);
    assert_eq!(run.says("1 not seen to finish; the program was killed by SIGKILL").status, 137);
    let states: Vec<_> = commands(&run).iter().map(|command| &command["args"]["state"]).collect();
    assert_eq!(states, ["timed", "unfinished"]);

    let run = trace().run(&[app(), "crash_in_call"]);
    assert_eq!(named(&run, "clSetEventCallback")["args"]["error"], "never returned");
}

#[test]
fn a_polling_loop_is_counted_and_not_listed() {
    let run = traced("polls");
    let polls = events(&run, "X").filter(|event| event["name"] == "clGetEventInfo");
    let counts: Vec<_> = polls.map(|poll| poll["args"]["count"].as_u64().unwrap_or(1)).collect();
    assert_eq!(counts.iter().sum::<u64>(), 200_000);
    assert!(counts.len() < 20_000);
}

#[test]
fn children_have_their_own_tracks() {
    let run = trace().run(&["sh", "-c", "$0 forks && $0 chain", app()]);
    assert_eq!(run.says("from 3 processes").status, 0);
    assert_ne!(named(&run, "clFinish")["pid"], named(&run, "upload")["pid"]);
}

#[test]
fn a_log_that_cannot_grow_is_said_to_end_early() {
    let run = trace().run(&["sh", "-c", "ulimit -f 2048; exec $0 late_race", app()]);
    assert_eq!(run.says("ends early: it reached its limit").status, 0);
    assert!((1000..110_000).contains(&commands(&run).len()));
}

#[test]
fn what_cannot_be_done_is_refused() {
    assert_eq!(trace().run(&["true"]).says("nothing was traced").status, 125);
    let run = trace().flags(&["--html", "missing/page.html"]).run(&["echo", "ran"]);
    assert_eq!((run.says("cannot write missing/page.html").status, &*run.stdout), (125, ""));
    assert_eq!(trace().flags(&["--html", "report.json"]).run(&["true"]).says("named twice").status, 125);
}

#[test]
fn a_page_changes_no_finding() {
    // Between them, these rest on single steps, on reference counts, on callbacks and on flushes.
    for case in [
        "scalar-result-used-before-wait",
        "write-source-on-dead-stack",
        "event-between-two-passes-leaked",
        "blocking-read-in-completion-callback",
        "cross-queue-wait-without-flush",
    ] {
        let program = compile(format!("{CASES}/{case}.c"), &format!("paged-{case}"), &["-lOpenCL"]);
        let [plain, paged] = [&[][..], &["--html", "page.html"]].map(|flags| {
            let run = check().flags(&["--strict"]).flags(flags).run(&[&program]);
            let findings = list(&run.report["findings"]).iter();
            // When a callback runs, on which thread and under which frames, is the driver's choice in each run.
            let fixed = |site: &serde_json::Value| match site["role"].as_str() {
                Some("blocked") => json!([site["call"], site["label"], site["stack"][0]]),
                _ => site.clone(),
            };
            let sites =
                |finding: &serde_json::Value| list(&finding["sites"]).iter().map(fixed).collect::<Vec<_>>();
            findings
                .map(|finding| json!([finding["rule"], finding["count"], sites(finding)]))
                .collect::<Vec<_>>()
        });
        assert!(!plain.is_empty(), "{case}");
        assert_eq!(plain, paged, "{case}");
    }
}
