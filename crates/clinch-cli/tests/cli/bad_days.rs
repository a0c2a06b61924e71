//! Programs that hang, are interrupted or cannot be checked.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use crate::support::*;

#[test]
fn the_program_keeps_its_streams_and_its_status() {
    let check = check().file("input", "in\n").env("APP", app());
    let run = check.run(&["sh", "-c", r#"cat <input; echo err >&2; "$APP" fine; exit 7"#]);
    assert_eq!(run.has(7, &[]).stdout, format!("in\n{} calls\n", run.report["run"]["calls"]));
    run.says("err\n").says("the program exited with status 7");
}

#[test]
fn standard_input_reaches_the_program() {
    let mut check = check().flags(&["--allow-no-opencl"]).file("input", "piped");
    check.command.stdin(std::fs::File::open(check.directory.path().join("input")).unwrap());
    assert_eq!(check.run(&["cat"]).has(0, &[]).stdout, "piped");
}

#[test]
fn a_time_limit_ends_the_whole_tree() {
    let script = "sleep 600 & echo $!; wait";
    let run = check().flags(&["--timeout", "1"]).run(&["sh", "-c", script]);
    run.has(124, &[]).says("the program ran past its time limit");
    assert!(run.stdout.lines().all(|pid| !Path::new("/proc").join(pid).exists()));
}

/// Sends clinch a signal once the program hangs.
fn interrupted(words: &[&str], signal: i32) -> Run {
    let mut check = check();
    check.command.args(["--", app()]).args(words).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = check.command.spawn().unwrap();
    let first_line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
    assert_eq!(first_line.unwrap().unwrap(), "hanging");
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(child.id() as i32, signal) };
    check.finished(child.wait_with_output().unwrap())
}

#[test]
fn an_interruption() {
    interrupted(&["bug", "hang"], libc::SIGTERM)
        .has(1, &[BUG])
        .says("the program was interrupted by SIGTERM");
    interrupted(&["fine", "hang"], libc::SIGTERM).has(128 + libc::SIGTERM, &[]);
}

#[test]
fn a_program_that_ignores_the_interruption_is_killed() {
    interrupted(&["bug", "ignore-term", "hang"], libc::SIGTERM).has(1, &[BUG]);
}

#[test]
fn a_deadlock_is_shown_while_the_program_hangs() {
    let mut check = check().flags(&["--timeout", "60"]);
    // The shell lives on for as long as its input is open, so whatever is read meanwhile came during the run.
    check.command.args(["--", "sh", "-c", r#""$0" deadlock & read line; kill $! 2>/dev/null; wait"#, app()]);
    let mut child = check.command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("[deadlock]")));
    assert!(child.try_wait().unwrap().is_none());
    check.finished(child.wait_with_output().unwrap()).has(1, &["deadlock"]);
}

#[test]
fn a_program_that_cannot_be_started() {
    for (program, cause) in [
        ("./absent", "there is no such file"),
        ("absent", "no such program is on PATH"),
        ("text", "write `./text`"),
        ("./text", "it is not executable"),
        ("/", "it is a directory"),
    ] {
        let run = check().file("text", "").run(&[program]);
        run.has(125, &[]).says(cause);
        assert!(run.report["run"]["failure"].as_str().unwrap().contains(cause));
    }
}

#[test]
fn a_program_that_never_calls_opencl_does_not_pass() {
    check().run(&["true"]).has(125, &[]).says("`true` was never seen calling OpenCL");
    check().run(&["sh", "-c", "exit 3"]).has(3, &[]).says("nothing was checked");
    check().flags(&["--allow-no-opencl"]).run(&["true"]).has(0, &[]).says("nothing was checked");
}

#[test]
fn a_program_that_the_layer_cannot_get_into() {
    let source = built("static.c");
    std::fs::write(&source, "int main(void) { return 3; }").unwrap();
    check().run(&[&compile(source, "static", &["-static"])]).has(125, &[]).says("is linked statically");
}

#[test]
fn findings_that_cannot_be_sent_fail_the_run() {
    check().run(&[app(), "use-up-descriptors", "bug"]).has(125, &[]).says("Too many open files");
}

#[test]
fn findings_survive_a_change_of_user() {
    let run = check().flags(&["--html", "report.html"]).run(&[app(), "change-user", "bugs"]);
    assert_eq!(run.has(1, &[BUG]).report["findings"][0]["count"], 1000);
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    let run = check().flags(&["--sarif", "absent/out.sarif"]).run(&["echo", "ran"]);
    assert_eq!(run.has(125, &[]).says("cannot write absent/out.sarif").stdout, "");
    check().flags(&["--sarif", "report.json"]).run(&["echo"]).has(125, &[]).says("is named twice");
}

#[test]
fn a_wrong_command_line() {
    check().run(&[]).has(125, &[]).says("<PROGRAM>");
    check().flags(&["--timeout", "0"]).run(&["true"]).has(125, &[]).says("seconds above 0");
}
