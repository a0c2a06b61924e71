//! What must hold in every surrounding.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::case::CASES;
use crate::support::{CLINCH, Run, tool};

pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/surroundings/programs");

/// The status of a program whose result is wrong.
const WRONG: i32 = 10;
/// The status of a program in which ThreadSanitizer saw a race.
const RACED: i32 = 66;
const CHECK: &[&str] = &["check", "--timeout", "100", "--json", "report.json"];
const STRESS_RUNS: usize = 4;

/// A program that takes `correct` or `bug` as an argument, and the way to start it.
pub struct Surrounding {
    directory: TempDir,
    clinch: String,
    /// What starts clinch, or in a plain run, the program.
    launcher: Vec<String>,
    program: Vec<String>,
    last_argument: Option<&'static str>,
    variables: Vec<(&'static str, String)>,
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

impl Surrounding {
    pub fn new() -> Surrounding {
        Surrounding {
            directory: TempDir::new().unwrap(),
            clinch: CLINCH.into(),
            launcher: Vec::new(),
            program: Vec::new(),
            last_argument: None,
            variables: Vec::new(),
        }
    }

    /// `programs/host.c`, built in this way.
    pub fn of_c(compiler: &str, flags: &[&str]) -> Surrounding {
        let surrounding = Surrounding::new();
        let host = surrounding.compile(compiler, &["host.c", "pipeline.c"], flags, "host");
        surrounding.program(&[&host])
    }

    /// A file in the directory in which the program runs.
    pub fn path(&self, name: &str) -> String {
        self.directory.path().join(name).into_os_string().into_string().unwrap()
    }

    /// Builds files of `programs`, and gives the path of the result.
    pub fn compile(&self, compiler: &str, sources: &[&str], flags: &[&str], name: &str) -> String {
        let mut compiler = Command::new(compiler);
        compiler.current_dir(PROGRAMS).args(["-g", "-O1", "-w", "-pthread", "-I", CASES]).args(sources);
        tool(compiler.args(flags).args(["-lOpenCL", "-o", &self.path(name)]));
        self.path(name)
    }

    pub fn program(self, words: &[&str]) -> Surrounding {
        Surrounding { program: owned(words), ..self }
    }

    pub fn started_by(self, words: &[&str]) -> Surrounding {
        Surrounding { launcher: owned(words), ..self }
    }

    pub fn last_argument(self, word: &'static str) -> Surrounding {
        Surrounding { last_argument: Some(word), ..self }
    }

    pub fn env(mut self, name: &'static str, value: &str) -> Surrounding {
        self.variables.push((name, value.into()));
        self
    }

    /// Another user may not be able to reach the build directory, so clinch is copied.
    pub fn open_to_all_users(self) -> Surrounding {
        fs::set_permissions(&self.directory, Permissions::from_mode(0o777)).unwrap();
        // A copy made in this process could be held open for writing by another test's fork, and then not start.
        tool(Command::new("cp").args([CLINCH, &self.path("clinch")]));
        Surrounding { clinch: self.path("clinch"), ..self }
    }

    /// Runs the program under clinch with the arguments `mode`, or if there are none, alone.
    fn run(&self, mode: &[&str], variant: &str) -> Run {
        let mut words = self.launcher.clone();
        if !mode.is_empty() {
            words.extend(owned(&[&[&*self.clinch], mode, &["--"]].concat()));
        }
        words.extend(self.program.clone());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg(variant).args(self.last_argument).current_dir(&self.directory);
        let output = command.envs(self.variables.clone()).env("NO_COLOR", "1").output().unwrap();
        let report = fs::read(self.path("report.json")).ok();
        report.iter().for_each(|_| fs::remove_file(self.path("report.json")).unwrap());
        Run {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: format!("{command:?}\n{}", String::from_utf8_lossy(&output.stderr)),
            report: report.map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap()),
            directory: TempDir::new().unwrap(),
        }
    }

    /// The run of the program with the bug under `check`.
    pub fn check_bug(&self) -> Run {
        self.run(CHECK, "bug")
    }

    /// No mode changes what the correct program does, and each shows the bug as far as it can. Gives the run of the
    /// correct program under `check`.
    pub fn verify(&self) -> Run {
        let stress = ["stress", "--no-blame", "--runs", &STRESS_RUNS.to_string()];
        let trace = ["trace", "--output", "report.json"];

        let alone = self.run(&[], "correct");
        assert!(alone.status == 0 && !alone.stdout.is_empty(), "{alone:#?}");
        let unchanged = |mode: &[&str], runs| {
            let run = self.run(mode, "correct");
            assert_eq!((run.status, &run.stdout), (0, &alone.stdout.repeat(runs)), "{}", run.stderr);
            run
        };
        let checked = unchanged(CHECK, 1);
        checked.has(0, &[]);
        unchanged(&stress, STRESS_RUNS);
        assert_has_timed_kernel(&unchanged(&trace, 1));

        let found = self.check_bug();
        let findings = found.report["findings"].as_array().unwrap();
        assert!(found.status == 1 && !findings.is_empty(), "{}", found.stderr);
        for finding in findings.iter().filter(|finding| finding["severity"] == "error") {
            assert_eq!(finding["rule"], "host-write-in-flight", "{}", found.stderr);
            assert_eq!(finding["sites"][0]["call"], "clEnqueueWriteBuffer", "{}", found.stderr);
        }
        let exposed = self.run(&stress, "bug");
        let failed_with =
            |status| exposed.stderr.contains(&format!("failed: the program exited with status {status}"));
        assert!(exposed.status == 1 && [WRONG, RACED].into_iter().any(failed_with), "{}", exposed.stderr);
        // Under `trace` the race goes whichever way the driver lets it.
        let traced = self.run(&trace, "bug");
        assert!([0, WRONG, RACED].contains(&traced.status), "{}", traced.stderr);
        assert_has_timed_kernel(&traced);
        checked
    }
}

#[track_caller]
fn assert_has_timed_kernel(run: &Run) {
    let mut events = run.report["traceEvents"].as_array().unwrap().iter();
    assert!(
        events.any(|event| event["name"] == "add" && event["args"]["state"] == "timed"),
        "{}",
        run.stderr
    );
}
