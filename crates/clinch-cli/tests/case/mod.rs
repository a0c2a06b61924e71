//! Builds and runs the programs in `tests/cases`. `docs/testing.md` lists the settings that each can have.

#![allow(dead_code, reason = "each suite uses a part of this")]

mod verdict;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use tempfile::TempDir;

pub const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases");
pub const WITH_DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/with-driver");

pub struct Case {
    path: PathBuf,
    source: String,
    scratch: TempDir,
    /// The one that it runs on, if not the machine's own.
    driver: Option<String>,
}

/// Gives each case of a folder under `tests/cases` to `faults`, several at a time, and fails with all that it finds.
/// `CLINCH_CASES` narrows them to those whose names contain one of its comma-separated words.
pub fn assert_each(folder: &str, faults: impl Fn(&Case) -> Option<String> + Sync) {
    let wanted = env::var("CLINCH_CASES").unwrap_or_default();
    let files = fs::read_dir(Path::new(CASES).join(folder)).unwrap();
    let files: Vec<_> = files
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|file| file.ends_with(".c") || file.ends_with(".cpp"))
        .filter(|file| wanted.split(',').any(|word| file.contains(word)))
        .collect();
    assert!(!files.is_empty(), "no case in tests/cases/{folder} matches `{wanted}`");
    let (waiting, found) = (Mutex::new(files), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().pop();
    thread::scope(|scope| {
        for _ in 0..=thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(file) = next() {
                    let mut case = Case::open(Path::new(folder).join(&file));
                    for driver in case.drivers() {
                        case.driver = driver;
                        let on = case.driver.as_deref().unwrap_or("the machine's driver");
                        let fault = faults(&case).map(|fault| format!("{file} on {on}: {fault}"));
                        found.lock().unwrap().extend(fault);
                    }
                }
            });
        }
    });
    let found = found.into_inner().unwrap();
    assert!(found.is_empty(), "{}", found.join("\n\n"));
}

impl Case {
    pub fn open(file: impl AsRef<Path>) -> Case {
        let path = Path::new(CASES).join(file);
        Case {
            source: fs::read_to_string(&path).unwrap(),
            path,
            scratch: TempDir::new().unwrap(),
            driver: None,
        }
    }

    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    /// The value in a line `// NAME: VALUE` of the comment at the top.
    fn setting(&self, name: &str) -> Option<&str> {
        let mut comments = self.source.lines().map_while(|line| line.strip_prefix("// "));
        comments.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn drivers(&self) -> Vec<Option<String>> {
        self.setting("driver")
            .map_or(vec![None], |names| names.split(", ").map(|name| Some(name.into())).collect())
    }

    fn compile(&self, compiler: &str, source: &Path, flags: &[&str], name: &str) -> PathBuf {
        let built = self.scratch.path().join(name);
        if !built.exists() {
            let mut compiler = Command::new(compiler);
            compiler.args(["-g", "-O1", "-w", "-pthread", "-I", CASES]).arg(source).args(flags);
            assert!(compiler.arg("-o").arg(&built).status().unwrap().success(), "{compiler:?}");
        }
        built
    }

    /// The correct program, or the one with the bug.
    pub fn build(&self, fixed: bool) -> PathBuf {
        let compiler =
            self.setting("compiler").unwrap_or(if self.name().ends_with(".cpp") { "c++" } else { "cc" });
        let mut flags: Vec<_> = self.setting("build").unwrap_or("").split_whitespace().collect();
        flags.extend(fixed.then_some("-DFIXED").into_iter().chain(["-lOpenCL"]));
        self.compile(compiler, &self.path, &flags, if fixed { "correct" } else { "buggy" })
    }

    /// Runs `program` on the driver and the layer that the case asks for.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        if let Some(driver) = &self.driver {
            command = Command::new(WITH_DRIVER);
            command.arg(driver).arg(program.as_ref());
        }
        if let Some(layer) = self.setting("layer") {
            let source = Path::new(CASES).join("layers").join(layer);
            command.env("OPENCL_LAYERS", self.compile("cc", &source, &["-shared", "-fPIC"], "layer.so"));
        }
        command
    }

    /// Whether the correct program exits with 0 when clinch is not there.
    pub fn succeeds_alone(&self) -> bool {
        self.command(self.build(true)).status().unwrap().success()
    }

    /// What goes wrong when the correct program runs under `clinch` with these arguments.
    pub fn harm_by(&self, arguments: &[&str]) -> Option<String> {
        let mut clinch = self.command(env!("CARGO_BIN_EXE_clinch"));
        let output =
            clinch.current_dir(&self.scratch).args(arguments).arg("--").arg(self.build(true)).output();
        let output = output.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        (!output.status.success()).then(|| format!("{arguments:?} gave {}\n{said}", output.status))
    }
}
