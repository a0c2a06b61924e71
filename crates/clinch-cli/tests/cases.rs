//! Every program in `tests/cases`, under `clinch check` on the machine's OpenCL driver.

#![cfg(target_os = "linux")]

mod case;

use case::Case;

#[test]
fn each_bug_is_reported_and_each_correct_program_is_left_alone() {
    case::assert_each("", Case::faults);
}

#[test]
fn each_means_of_watching_works_without_the_others() {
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

#[test]
fn watchpoints_alone_see_a_scalar_or_are_said_to_be_missing() {
    let (case, alone) =
        (Case::open("scalar-result-used-before-wait.c"), [("CLINCH_CHECK_WITHOUT", "pages,stepping")]);
    let run = case.run(false, &alone);
    assert_ne!(case.is_reported(&run), run.notices.to_string().contains("neither watchpoints nor stepping"));
    assert!(Case::open("strings-beside-pending-result.c").run(true, &alone).findings.is_empty());
}

#[test]
fn an_unknown_means_is_refused() {
    let run =
        Case::open("download-feeds-upload-through-host.c").run(true, &[("CLINCH_CHECK_WITHOUT", "paging")]);
    assert_eq!(run.status, 125);
}

#[test]
fn an_extension_command_is_said_to_be_unchecked() {
    let run = Case::open("command-buffer-orders-two-queues.c").run(true, &[]);
    assert!(
        run.notices.to_string().contains("`clEnqueueCommandBufferKHR` is an extension"),
        "{}",
        run.notices
    );
}
