//! What is said of a program that crashes, and whose fault that is.

use std::process::Command;

use crate::support::*;

#[test]
fn the_signal_the_stack_and_the_last_call_are_shown() {
    let run = check().run(&[app(), "fine", "crash"]);
    run.has(128 + libc::SIGSEGV, &[]).says("got SIGSEGV for address 0x0");
    run.says(&format!("app.c:{}", line_of("crashed"))).says("the last OpenCL call was `clCreateBuffer`");
    run.says("clinch: 1 crash; the program was killed by SIGSEGV");
    assert!(!run.stderr.contains("no findings"), "{}", run.stderr);
    assert_eq!(run.report["run"]["ending"], "signalled");
    let crash = &run.report["run"]["crashes"][0];
    assert_eq!(crash["signal"], "SIGSEGV");
    assert_eq!(crash["site"]["stack"][0]["line"], line_of("crashed"));
    assert_eq!(crash["last_call"]["call"], "clCreateBuffer");
}

#[test]
fn earlier_findings_still_decide_the_status() {
    check().run(&[app(), "bug", "crash"]).has(1, &[BUG]).says("1 error and 1 crash");
}

#[test]
fn a_call_through_a_null_pointer_is_the_programs_fault() {
    check().run(&[app(), "call-null"]).has(128 + libc::SIGSEGV, &[]).says("got SIGSEGV for address 0x0");
}

#[test]
fn an_abort() {
    check().run(&[app(), "fine", "abort"]).has(128 + libc::SIGABRT, &[]).says("got SIGABRT").says("main at");
}

#[test]
fn a_stack_overflow() {
    let run = check().run(&["sh", "-c", r#"ulimit -s 8192; exec "$0" fine overflow"#, app()]);
    run.has(128 + libc::SIGSEGV, &[]).says("overflow at");
}

#[test]
fn a_bad_pointer_in_a_call_is_the_programs_fault() {
    let run = check().run(&[app(), "crash-in-call"]);
    run.has(128 + libc::SIGSEGV, &[]).says("for address 0x8 inside `clCreateProgramWithSource`");
}

#[test]
fn a_fault_from_which_the_program_recovers_is_no_crash() {
    let run = check().run(&[app(), "fine", "crash-and-recover"]);
    assert_eq!(run.has(0, &[]).says("no findings").report["run"]["crashes"], serde_json::json!([]));
}

#[test]
fn a_crash_of_a_child_is_shown_and_leaves_the_status_to_its_parent() {
    check().run(&["sh", "-c", r#""$0" fine crash; true"#, app()]).has(0, &[]).says("got SIGSEGV");
}

#[test]
fn stress_and_trace_show_it_too() {
    for mode in [&["stress", "--no-blame"][..], &["trace"]] {
        let output = Command::new(CLINCH).args(mode).args(["--", app(), "fine", "crash"]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains("got SIGSEGV") && said.contains("the last OpenCL call was"), "{said}");
    }
}

#[test]
fn clinch_takes_the_blame_for_a_fault_of_its_own() {
    let program = compile(format!("{PROGRAMS}/unreadable-source.c"), "unreadable-source", &["-lOpenCL"]);
    let run = check().run(&[&program]);
    run.has(125, &[]).says("the crash is clinch's fault").says("CLINCH_CHECK_WITHOUT=comparison");
    check().env("CLINCH_CHECK_WITHOUT", "comparison").run(&[&program]).has(0, &[]);
}
