//! Builds the test programs, and runs clinch on them.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

pub const CLINCH: &str = env!("CARGO_BIN_EXE_clinch");
pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/programs");
pub const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases");

/// The rule that `app bug` breaks.
pub const BUG: &str = "host-freed-in-flight";

/// Where built programs are kept. They are replaced by each run of the tests.
pub fn built(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cli").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn tool(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Compiles one C file. Later flags win over the usual ones.
pub fn compile(source: impl AsRef<OsStr>, name: &str, flags: &[&str]) -> String {
    let path = built(name);
    tool(
        Command::new("cc")
            .args(["-g", "-O1", "-w", "-pthread", "-I", CASES])
            .arg(source)
            .args(flags)
            .arg("-o")
            .arg(&path),
    );
    path.into_os_string().into_string().unwrap()
}

pub fn build_app(name: &str, flags: &[&str]) -> String {
    compile(format!("{PROGRAMS}/app.c"), name, flags)
}

/// `programs/app.c`, linked to the system's loader.
pub fn app() -> &'static str {
    static APP: LazyLock<String> = LazyLock::new(|| build_app("app", &["-lOpenCL"]));
    &APP
}

/// `programs/app.c`, opening the loader in `$LOADER`.
pub fn opening_app() -> &'static str {
    static APP: LazyLock<String> = LazyLock::new(|| build_app("opening-app", &["-DOPENED", "-ldl"]));
    &APP
}

/// The line of `programs/app.c` that ends in this comment.
pub fn line_of(comment: &str) -> u64 {
    let ends = |line: &str| line.ends_with(&format!("// {comment}"));
    include_str!("programs/app.c").lines().position(ends).unwrap() as u64 + 1
}

/// A run of `clinch check` that is being set up, in a directory of its own.
pub struct Check {
    pub command: Command,
    pub directory: TempDir,
}

pub fn check() -> Check {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(CLINCH);
    command.current_dir(&directory).env("NO_COLOR", "1").args(["check", "--json", "report.json"]);
    Check { command, directory }
}

impl Check {
    pub fn flags(mut self, flags: &[&str]) -> Check {
        self.command.args(flags);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Check {
        self.command.env(name, value);
        self
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Check {
        fs::write(self.directory.path().join(name), contents).unwrap();
        self
    }

    pub fn run(mut self, program: &[&str]) -> Run {
        let output = self.command.arg("--").args(program).output().unwrap();
        self.finished(output)
    }

    pub fn finished(self, output: Output) -> Run {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let mut run = Run {
            status: output.status.code().expect("clinch is not killed"),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
            report: Value::Null,
            directory: self.directory,
        };
        run.report = run.json("report.json");
        run
    }
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub report: Value,
    pub directory: TempDir,
}

impl Run {
    /// A file that the run wrote, or null.
    pub fn json(&self, name: &str) -> Value {
        fs::read(self.directory.path().join(name))
            .map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
    }

    #[track_caller]
    pub fn has(&self, status: i32, rules: &[&str]) -> &Run {
        let findings = self.report["findings"].as_array().into_iter().flatten();
        let found: Vec<_> = findings.map(|finding| finding["rule"].as_str().unwrap()).collect();
        assert_eq!((self.status, &found[..]), (status, rules), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Run {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    /// The function and line of each frame at one site of the first finding.
    pub fn stack(&self, site: usize) -> Vec<(&str, u64)> {
        let frames = self.report["findings"][0]["sites"][site]["stack"].as_array().unwrap();
        frames
            .iter()
            .map(|frame| (frame["function"].as_str().unwrap_or(""), frame["line"].as_u64().unwrap_or(0)))
            .collect()
    }
}
