//! Threads, and the processes that a program starts.

use crate::support::*;

fn shell(script: &str) -> Run {
    check().env("APP", app()).run(&["sh", "-c", script])
}

#[test]
fn a_thread() {
    let run = check().run(&[app(), "fine", "thread"]);
    let functions: Vec<_> = run.has(1, &[BUG]).stack(1).iter().map(|frame| frame.0).collect();
    assert_eq!(functions, ["free_too_early", "on_thread"]);
}

#[test]
fn children_side_by_side_are_counted_together() {
    let run = shell(r#"for i in 1 2 3 4; do "$APP" bug & done; wait"#);
    run.has(1, &[BUG]).says("from 4 processes");
    assert_eq!(run.report["findings"][0]["count"], 4);
}

#[test]
fn a_child_that_outlives_the_program() {
    shell(r#"{ "$APP" fine linger bug & } | read lingering"#).has(1, &[BUG]);
}

#[test]
fn a_daemon_does_not_hold_up_the_report() {
    let run = shell(r#"sleep 600 >/dev/null 2>&1 & echo $! >daemon; "$APP" fine"#);
    let daemon = std::fs::read_to_string(run.directory.path().join("daemon")).unwrap();
    // SAFETY: `kill` touches no memory.
    let killed = unsafe { libc::kill(daemon.trim().parse().unwrap(), libc::SIGKILL) };
    assert_eq!(killed, 0, "it was left running");
    run.has(0, &[]);
}

#[test]
fn a_child_that_is_given_no_environment() {
    shell(r#"env -i ${OCL_ICD_VENDORS:+OCL_ICD_VENDORS="$OCL_ICD_VENDORS"} "$APP" bug"#).has(1, &[BUG]);
    check().run(&[app(), "clear-environment", "exec", "bug"]).has(1, &[BUG]);
}

#[test]
fn a_child_whose_preloads_are_replaced() {
    let run = shell(r#"LD_PRELOAD=libm.so.6 "$APP" bug; LD_PRELOAD=libm.so.6 printenv LD_PRELOAD"#);
    assert!(run.has(1, &[BUG]).stdout.ends_with(":libm.so.6\n"), "{}", run.stdout);
}

#[test]
fn after_fork_and_exec() {
    let run = check().run(&[app(), "fork", "bug", "exec", "bug"]);
    assert_eq!(run.has(1, &[BUG]).report["findings"][0]["count"], 2);
    run.says("unchecked: leaks in 1 process that did not end by `exit`");
}

#[test]
fn a_forked_child_does_not_answer_for_its_parents_objects() {
    check().flags(&["--strict"]).run(&[app(), "fine", "fork-and-exit"]).has(0, &[]);
}

#[test]
fn a_program_that_closes_every_descriptor() {
    check().run(&[app(), "fine", "close-descriptors", "bug"]).has(1, &[BUG]);
}

#[test]
fn ctest() {
    let tests = format!("add_test(good {0} fine)\nadd_test(bad {0} bug)\n", app());
    let run = check().file("CTestTestfile.cmake", tests).run(&["ctest", "-j2"]);
    assert!(run.has(1, &[BUG]).says("from 2 processes").stdout.contains("100% tests passed"));
}
