//! Every program in `tests/cases`, under `clinch check` on the machine's OpenCL driver.
//!
//! A buggy build must be reported as its first line says, and as its snapshot in `tests/cases/reports` shows. A
//! correct build must get no finding. `CLINCH_BLESS=1` rewrites the snapshots.

#![cfg(target_os = "linux")]

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{env, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases");
const LENIENT: &str = ", a warning will do";
/// The status with which a case says that the device lacks a feature.
const SKIP: i32 = 77;

struct Case {
    path: PathBuf,
    source: String,
    scratch: TempDir,
}

struct Run {
    status: i32,
    findings: Vec<Value>,
    notices: Value,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

impl Case {
    fn open(file: &str) -> Case {
        let path = Path::new(CASES).join(file);
        Case { source: fs::read_to_string(&path).unwrap(), path, scratch: TempDir::new().unwrap() }
    }

    fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    fn expectation(&self) -> &str {
        self.source
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("// expect: "))
            .expect("line 1 names a rule")
    }

    fn run(&self, fixed: bool, variables: &[(&str, &str)]) -> Run {
        let (program, report) = (self.scratch.path().join("case"), self.scratch.path().join("report.json"));
        let mut compiler = Command::new(if self.name().ends_with(".cpp") { "c++" } else { "cc" });
        compiler.args(["-g", "-O1", "-w", "-pthread"]).args(fixed.then_some("-DFIXED")).arg(&self.path);
        assert!(
            compiler.args(["-lOpenCL", "-o"]).arg(&program).status().unwrap().success(),
            "{}",
            self.name()
        );
        let mut clinch = Command::new(env!("CARGO_BIN_EXE_clinch"));
        // Cases set an alarm against hangs, which a busy machine could trip. clinch has its own limit.
        let mut shell = clinch.args(["check", "--timeout", "100", "--json"]).arg(&report);
        shell = shell.args(["--", "sh", "-c", "trap '' ALRM; exec \"$0\""]).arg(&program);
        let status = shell
            .envs(variables.iter().copied())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap();
        let report: Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
        Run {
            status: status.code().unwrap(),
            findings: list(&report["findings"]).to_vec(),
            notices: report["notices"].clone(),
        }
    }

    /// The lines of the case itself in a site's stack, innermost first.
    fn lines(&self, site: &Value) -> Vec<u64> {
        let own = list(&site["stack"]).iter().filter(|frame| text(&frame["file"]).ends_with(self.name()));
        own.filter_map(|frame| frame["line"].as_u64()).collect()
    }

    fn is_reported(&self, run: &Run) -> bool {
        let marked = self.source.lines().position(|line| line.ends_with("// <- here")).unwrap() as u64 + 1;
        let rules: Vec<_> = self.expectation().trim_end_matches(LENIENT).split(" or ").collect();
        run.findings.iter().any(|finding| {
            let is_error = finding["severity"] == "error" && run.status == 1;
            rules.contains(&text(&finding["rule"]))
                && (is_error || self.expectation().ends_with(LENIENT))
                && list(&finding["sites"]).iter().any(|site| self.lines(site).contains(&marked))
        })
    }

    /// The report without what varies: addresses, counts, the callers of a callback, and the line of a plain access.
    fn scrubbed(&self, run: &Run) -> String {
        let mut findings: Vec<String> = Vec::new();
        for finding in &run.findings {
            let (severity, rule) = (text(&finding["severity"]), text(&finding["rule"]));
            let mut out = format!("{severity}[{rule}]: {}\n", text(&finding["message"]));
            for site in list(&finding["sites"]) {
                let place = match text(&site["call"]) {
                    "" => String::new(),
                    call => format!(
                        " by {call} at line {}: {}",
                        self.lines(site).first().unwrap_or(&0),
                        text(&site["label"])
                    ),
                };
                writeln!(out, "  {}{place}", text(&site["role"])).unwrap();
            }
            for (field, value) in
                [("object", &finding["object"]["kind"]), ("why", &finding["why"]), ("fix", &finding["fix"])]
            {
                value.as_str().into_iter().for_each(|value| writeln!(out, "  {field}: {value}").unwrap());
            }
            findings.push(out);
        }
        findings.sort();
        findings.dedup();
        findings.join("\n")
    }

    /// What is wrong with the checker's verdicts on this case.
    fn faults(&self) -> Option<String> {
        let correct = self.run(true, &[]);
        if correct.status == SKIP {
            return Some("the device lacks a feature that this case needs".into());
        }
        if correct.status != 0 || !correct.findings.is_empty() {
            return Some(format!(
                "the correct build gave status {}\n{}",
                correct.status,
                self.scrubbed(&correct)
            ));
        }
        let buggy = (self.expectation() != "clean").then(|| self.run(false, &[]))?;
        let (report, snapshot) =
            (self.scrubbed(&buggy), Path::new(CASES).join("reports").join(self.name()).with_extension("txt"));
        if !self.is_reported(&buggy) {
            return Some(format!("the bug was missed, with status {}\n{report}", buggy.status));
        }
        if env::var_os("CLINCH_BLESS").is_some() {
            fs::write(&snapshot, &report).unwrap();
        }
        let expected = fs::read_to_string(snapshot).unwrap_or_default();
        // Which of the racing arguments are caught is up to the scheduler.
        let same = if self.expectation() == "kernel-arg-race" {
            report.contains(expected.split("\n\n").next()?)
        } else {
            report == expected
        };
        (!same).then(|| format!("the report is\n{report}\nand the snapshot is\n{expected}"))
    }
}

#[test]
fn each_bug_is_reported_and_each_correct_program_is_left_alone() {
    let files = fs::read_dir(CASES).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let files: Vec<_> = files.filter(|file| file.ends_with(".c") || file.ends_with(".cpp")).collect();
    assert!(files.len() > 90, "the cases are missing");
    let (waiting, faults) = (Mutex::new(files), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().pop();
    thread::scope(|scope| {
        for _ in 0..=thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(file) = next() {
                    let fault = Case::open(&file).faults();
                    faults.lock().unwrap().extend(fault.map(|fault| format!("{file}: {fault}")));
                }
            });
        }
    });
    let faults = faults.into_inner().unwrap();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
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
