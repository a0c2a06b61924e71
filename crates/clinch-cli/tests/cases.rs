//! Every program in `tests/cases`, under `clinch check` on the machine's OpenCL driver.

#![cfg(target_os = "linux")]

mod case;

use case::Case;

#[test]
fn each_bug_is_reported_and_each_correct_program_is_left_alone() {
    case::assert_each("", Case::faults);
}

#[test]
fn each_method_of_watching_works_without_the_others() {
    for (file, without) in [
        ("scalar-result-used-before-wait.c", "watchpoints,pages"),
        ("only-last-download-waited-for.c", "watchpoints,stepping"),
        ("result-saved-before-download-ends.c", "pages,watchpoints,stepping"),
        ("source-incremented-after-async-upload.c", " Pages, WATCHPOINTS,stepping,"),
        ("write-source-on-dead-stack.c", "pages,watchpoints,stepping"),
    ] {
        let case = Case::open(file);
        assert!(
            case.is_reported(&case.run(false, &[("CLINCH_CHECK_WITHOUT", without)])),
            "{file} without {without}"
        );
    }
}

/// Whether the system allows watchpoints, found without clinch.
fn system_has_watchpoints() -> bool {
    Case::open("probes/watchpoint.c").succeeds_alone()
}

#[test]
fn watchpoints_alone_see_a_scalar_where_the_system_has_them() {
    let (case, alone) =
        (Case::open("scalar-result-used-before-wait.c"), [("CLINCH_CHECK_WITHOUT", "pages,stepping")]);
    let (run, has_watchpoints) = (case.run(false, &alone), system_has_watchpoints());
    assert_eq!(case.is_reported(&run), has_watchpoints);
    assert_eq!(run.notices.to_string().contains("neither watchpoints nor stepping"), !has_watchpoints);
    let limited = Case::open("scalar-read-with-few-descriptors.c");
    assert_eq!(limited.is_reported(&limited.run(false, &alone)), has_watchpoints);
    assert!(Case::open("strings-beside-pending-result.c").run(true, &alone).findings.is_empty());
}

#[test]
fn an_unknown_method_is_refused() {
    let run =
        Case::open("download-feeds-upload-through-host.c").run(true, &[("CLINCH_CHECK_WITHOUT", "paging")]);
    assert_eq!(run.status, 125);
}

#[test]
fn a_command_buffer_of_an_unknown_version_is_said_to_be_unchecked() {
    let notices = |file| Case::open(file).run(true, &[]).notices.to_string();
    assert!(notices("command-buffer-of-unknown-version.c").contains("that clinch does not know"));
    assert!(!notices("command-buffer-orders-two-queues.c").contains("that clinch does not know"));
}
