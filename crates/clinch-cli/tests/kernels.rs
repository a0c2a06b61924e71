//! Every program in `tests/cases/kernels`, under `clinch check --kernels` on the machine's OpenCL driver.

#![cfg(target_os = "linux")]

mod case;

const SHORT_TRIALS: (&str, &str) = ("CLINCH_TRIAL_SECONDS", "2");

#[test]
fn each_bug_is_reported_and_each_correct_program_is_left_alone() {
    case::assert_each("kernels", |case| case.faults_with(&[SHORT_TRIALS]));
}

/// This is how a device that is not a CPU is tried.
#[test]
#[ignore = "`make test-extended` runs it"]
fn margins_that_are_copied_find_them_too() {
    case::assert_each("kernels", |case| case.faults_with(&[SHORT_TRIALS, ("CLINCH_CHECK_WITHOUT", "pages")]));
}

#[test]
fn a_time_limit_that_is_no_number_is_refused() {
    let mut clinch = std::process::Command::new(env!("CARGO_BIN_EXE_clinch"));
    let output = clinch.args(["check", "--kernels", "true"]).env(SHORT_TRIALS.0, "soon").output().unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("CLINCH_TRIAL_SECONDS: give a number of seconds")
    );
}
