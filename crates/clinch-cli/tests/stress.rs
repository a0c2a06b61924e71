//! `clinch stress` on real drivers: correct programs pass, and each bug fails under the freedom that exposes it.
#![cfg(target_os = "linux")]

mod case;
#[allow(dead_code, reason = "the tests of `check` use the rest")]
#[path = "cli/support.rs"]
mod support;

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

/// Cases whose bug passes on a kind driver.
const DRIVER_DEPENDENT: [&str; 17] = [
    "blocking-read-overtakes-kernel.c",
    "converted-pixels-freed-after-image-upload.c",
    "cross-queue-wait-without-flush.c",
    "image-deleted-without-read-back.cpp",
    "kernel-writes-buffer-mapped-for-reading.c",
    "only-last-download-waited-for.c",
    "producer-overtakes-consumer.c",
    "result-saved-before-download-ends.c",
    "scalar-result-used-before-wait.c",
    "source-incremented-after-async-upload.c",
    "svm-freed-before-unmap-ends.c",
    "vector-resized-under-buffer.cpp",
    "view-of-mapping-read-after-unmap.c",
    "wrapped-temporary-freed-under-kernel.c",
    "write-and-kernel-on-two-queues.c",
    "write-source-on-dead-stack.c",
    "zero-copy-result-read-without-map.c",
];

fn cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases")
}

/// Builds `source`, once.
fn build(source: &Path, fixed: bool) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<(PathBuf, bool), PathBuf>>> = LazyLock::new(Mutex::default);
    let compile = || {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stress");
        std::fs::create_dir_all(&directory).unwrap();
        let program = directory.join(source.file_name().unwrap()).with_extension(format!("{fixed}"));
        let mut compiler = Command::new(if source.extension().unwrap() == "cpp" { "c++" } else { "cc" });
        compiler
            .args(["-g", "-O1", "-w", "-pthread"])
            .args(fixed.then_some("-DFIXED"))
            .arg("-I")
            .arg(cases());
        assert!(compiler.arg(source).args(["-lOpenCL", "-o"]).arg(&program).status().unwrap().success());
        program
    };
    BUILT.lock().unwrap().entry((source.into(), fixed)).or_insert_with(compile).clone()
}

fn own(name: &str) -> PathBuf {
    build(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stress/{name}.c")), false)
}

struct Ran {
    status: Option<i32>,
    output: String,
    report: String,
}

impl Ran {
    #[track_caller]
    fn expect(self, status: i32, says: &str) -> Ran {
        assert!(
            self.status == Some(status) && self.report.contains(says),
            "{:?}\n{}",
            self.status,
            self.report
        );
        self
    }
}

fn command(options: &str, program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_clinch"));
    command.arg("stress").args(options.split_whitespace()).arg("--").arg(program).args(arguments);
    command
}

fn finish(command: &mut Command, input: &[u8]) -> Ran {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let done = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let report = format!("{command:?}\n{}", text(&done.stderr));
    Ran { status: done.status.code(), output: text(&done.stdout), report }
}

fn stress(options: &str, program: &Path, arguments: &[&str]) -> Ran {
    finish(&mut command(options, program, arguments), b"")
}

#[track_caller]
fn exposed_by(freedom: &str, scenario: &str) -> Ran {
    stress("", &own("bugs"), &[scenario]).expect(1, &format!("exposed by `{freedom}`"))
}

#[test]
fn the_correct_cases_pass() {
    case::assert_each("", |case| {
        let seed = if case.name().len() % 2 == 0 { "1" } else { "3" };
        case.harm_by(&["stress", "--seed", seed, "--runs", "2"])
    });
}

#[test]
fn the_cases_that_depend_on_the_driver_fail() {
    for name in DRIVER_DEPENDENT {
        stress("--no-blame --with write-back", &build(&cases().join(name), false), &[])
            .expect(1, "replay it with");
    }
}

#[test]
fn correct_uses_of_memory_pass() {
    stress("--runs 8", &own("correct_memory"), &[]).expect(0, "run 8 of 8, seed 8");
}

#[test]
fn correct_uses_of_events_pass() {
    stress("--runs 4", &own("correct_events"), &[]).expect(0, "4 runs passed");
}

#[test]
fn a_driver_that_really_waits_for_flushes_is_served() {
    for scenario in ["threads_share_queues", "one_queue_goes_on_while_another_waits_for_the_host"] {
        let mut command = command("--seed 3", &own("correct_events"), &[scenario]);
        command.env("RUSTICL_ENABLE", "llvmpipe").env("CASE_PLATFORM", "rusticl");
        finish(&mut command, b"").expect(0, "1 run passed");
    }
}

#[test]
fn a_driver_that_waits_inside_a_call_is_served() {
    let source = cases().join("layers/blocking-driver.c");
    let driver = support::compile(source, "blocking-driver.so", &["-shared", "-fPIC"]);
    let run = |scenario, blocks_in| {
        let mut command = command("--seed 1 --timeout 60", &own("correct_blocking"), &[scenario]);
        finish(command.env("OPENCL_LAYERS", &driver).env("BLOCKS_IN", blocks_in), b"")
            .expect(0, "1 run passed")
    };
    std::thread::scope(|threads| {
        threads.spawn(|| run("gl_objects_released_in_each_frame", ""));
        threads.spawn(|| run("gl_release_waits_for_another_thread", ""));
        for call in
            ["clEnqueueCopyBuffer", "clEnqueueUnmapMemObject", "clReleaseMemObject", "clGetKernelInfo"]
        {
            threads.spawn(move || run("frames_of_mixed_calls", call).expect(0, &format!("inside `{call}`")));
        }
    });
}

#[test]
fn pending_work_runs_during_the_exit() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stress/exit.c");
    let buggy = build(&source, false);
    stress("--no-blame", &buggy, &[]).expect(1, "ran during the exit").expect(1, "SIGSEGV");
    stress("--seed 1 --without run-at-exit", &buggy, &[]).expect(0, "passed");
    stress("--runs 4", &build(&source, true), &[]).expect(0, "passed");
}

#[test]
fn freedoms_of_timing_are_named() {
    exposed_by("late-start", "flush_taken_for_a_wait");
    exposed_by("early-start", "source_filled_after_the_write");
    exposed_by("reorder", "writer_overtakes_reader_on_another_queue");
    exposed_by("late-callbacks", "callback_expected_by_the_end_of_finish");
}

#[test]
fn freedoms_of_memory_are_named() {
    exposed_by("junk-buffers", "new_buffer_taken_for_zeros");
    exposed_by("junk-reads", "old_result_used_during_a_read");
    exposed_by("host-ptr-copy", "host_memory_changed_without_a_map");
    exposed_by("hidden-svm", "shared_memory_read_without_a_map");
    exposed_by("fresh-maps", "written_through_a_mapping_for_reading");
    exposed_by("faults", "small_source_freed_unnoticed").expect(1, "free(data);");
}

#[test]
fn further_bugs_fail() {
    for scenario in [
        "contents_used_after_being_discarded",
        "invalidated_mapping_half_written",
        "kernel_run_before_the_unmap",
        "shared_memory_left_mapped",
        "source_reused_once_the_write_is_running",
        "argument_deleted_before_the_launch",
        "listed_barrier_taken_for_a_full_one",
    ] {
        stress("--no-blame", &own("bugs"), &[scenario]).expect(1, "replay it with");
    }
}

#[test]
fn a_reader_is_overtaken_though_a_thread_waits_for_it_at_once() {
    stress("--no-blame", &own("bugs"), &["writer_overtakes_reader_that_a_thread_awaits"])
        .expect(1, "status 10");
}

#[test]
fn a_stall_among_threads_is_shown_at_its_source() {
    exposed_by("lazy-flush", "a_waiting_thread_needs_an_unflushed_queue")
        .expect(1, "stalled on work that was never flushed")
        .expect(1, "OK(clWaitForEvents(1, event));");
}

#[test]
fn stalls_without_a_blocking_call_are_found() {
    std::thread::scope(|threads| {
        for (scenario, says) in
            [("polled_without_a_flush", "polls"), ("callback_awaited_without_a_flush", "callback")]
        {
            threads.spawn(move || {
                stress("--no-blame", &own("bugs"), &[scenario]).expect(1, "stalled").expect(1, says)
            });
        }
    });
}

#[test]
fn harsh_freedoms_are_used_only_when_asked_for() {
    let arguments = ["host_memory_used_after_its_buffer"];
    stress("--runs 3", &own("bugs"), &arguments).expect(0, "passed");
    stress("--no-blame --with Scribble", &own("bugs"), &arguments).expect(1, "--seed 1 --with scribble -- ");
    stress("--seed 1", &own("bugs"), &["source_freed_and_never_waited_for"])
        .expect(0, "if the command is waited for");
    let freed_first = build(&cases().join("vector-resized-under-buffer.cpp"), false);
    stress("--seed 1", &freed_first, &[]).expect(0, "only under `--with write-back`");
}

#[test]
fn a_freedom_can_be_switched_off() {
    stress("--runs 4 --without host-ptr-copy", &own("bugs"), &["host_memory_changed_without_a_map"])
        .expect(0, "passed");
}

#[test]
fn a_seed_gives_one_order_and_seeds_differ() {
    let orders = || stress("--runs 8", &own("order"), &["print_order"]).expect(0, "passed").output;
    let first = orders();
    assert_eq!(first, orders());
    assert!(first.lines().collect::<BTreeSet<_>>().len() >= 6, "{first}");
    let replayed = stress("--seed 6", &own("order"), &["print_order"]).expect(0, "1 run passed");
    assert_eq!(replayed.output.lines().next(), first.lines().nth(5));
}

#[test]
fn the_printed_command_replays_the_first_failure() {
    let failed = stress("--no-blame", &own("bugs"), &["source_filled_after_the_write", "it's"]);
    let failed = failed.expect(1, "seed 4 failed");
    assert!(!failed.report.contains("seed 5"));
    let replay = failed.report.lines().find_map(|line| line.split_once("replay it with: clinch")).unwrap().1;
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("\"$0\" {replay}")).arg(env!("CARGO_BIN_EXE_clinch"));
    finish(&mut shell, b"").expect(1, "run 1 of 1, seed 4").expect(1, "seed 4 failed");
}

#[test]
fn every_run_gets_the_same_input() {
    let ran = finish(&mut command("--runs 3", &own("order"), &["copy_input"]), b"one line\n");
    assert_eq!(ran.expect(0, "passed").output, "one line\n".repeat(3));
}

#[test]
fn a_failure_on_every_driver_blames_no_freedom() {
    stress("", &own("bugs"), &["wrong_on_any_driver"])
        .expect(1, "exited with status 10")
        .expect(1, "no freedom");
}

#[test]
fn a_run_has_a_time_limit() {
    stress("--no-blame --timeout 1", &own("bugs"), &["hangs_on_any_driver"])
        .expect(1, "ran past its time limit");
}

#[test]
fn what_cannot_be_stressed_does_not_pass() {
    let (nothing, missing) = (Path::new("true"), Path::new("./no-such-program"));
    stress("", nothing, &[]).expect(125, "never seen calling OpenCL");
    stress("--runs 2 --allow-no-opencl", nothing, &[]).expect(0, "2 runs passed");
    stress("", missing, &[]).expect(125, "no such file");
    stress("--runs 0", nothing, &[]).expect(125, "--runs");
    stress("--without flushing", nothing, &[]).expect(125, "lazy-flush");
    stress("--with reorder --without reorder", nothing, &[]).expect(125, "both --with and --without");
    stress("--seed 18446744073709551615 --runs 2", nothing, &[]).expect(125, "smaller --seed");
}
