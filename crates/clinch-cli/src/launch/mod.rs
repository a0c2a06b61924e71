//! Runs a program with the layer inside it and inside all of its descendants.

mod inbox;
mod layer;
mod reach;
mod scratch;
mod signals;
mod tree;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fmt, io};

use anyhow::{Context, Result, anyhow};
use clinch_model::Record;
use clinch_model::record::{CHANNEL_VARIABLE, Envelope, MODES_VARIABLE, Mode, QUESTIONS_VARIABLE};

use crate::output::say;
use inbox::Inbox;
use layer::Layer;
pub use reach::obstacle;
pub use scratch::Scratch;
use signals::Signals;
pub use tree::ancestry;

/// How often new records are read.
const TICK: Duration = Duration::from_millis(20);

/// How long processes get to end by themselves: after a request to stop, or after the program has ended.
const GRACE: Duration = Duration::from_secs(2);

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The program exited with this status.
    Exited(i32),
    /// This signal ended the program.
    Signalled(i32),
    /// It ran past its time limit, and was killed.
    TimedOut,
    /// clinch got this signal, and the program did not outlive it.
    Interrupted(i32),
}

impl Ending {
    /// The status that a shell would give, and for a time-out, that of `timeout`.
    pub fn status(self) -> u8 {
        match self {
            Ending::Exited(status) => status as u8,
            Ending::Signalled(signal) | Ending::Interrupted(signal) => 128 + signal as u8,
            Ending::TimedOut => 124,
        }
    }

    /// Whether the program ended by a fault or by `abort`.
    pub fn is_crash(self) -> bool {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
        matches!(self, Ending::Signalled(SIGSEGV | SIGTRAP | SIGBUS | SIGFPE | SIGILL | SIGABRT))
    }
}

/// Completes "the program ...".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Ending::Exited(status) => write!(f, "exited with status {status}"),
            Ending::Signalled(signal) => write!(f, "was killed by {}", signal_name(signal)),
            Ending::TimedOut => write!(f, "ran past its time limit"),
            Ending::Interrupted(signal) => write!(f, "was interrupted by {}", signal_name(signal)),
        }
    }
}

/// `SIGSEGV`, or `signal 42`.
pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), String::from)
}

/// What became of one run.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub ending: Ending,
    /// Whether any process was seen to call OpenCL.
    pub saw_opencl: bool,
    pub elapsed: Duration,
}

/// What to do about the process that sent a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reaction {
    Continue,
    Kill,
}

/// A program, ready to be run any number of times.
pub struct Launcher {
    command: Command,
    time_limit: Option<Duration>,
    signals: Signals,
    directory: Scratch,
    _layer: Layer,
}

impl Launcher {
    /// From here on, signals that ask clinch to stop are passed to the program instead.
    pub fn new(command_line: &[OsString], modes: &[Mode]) -> Result<Launcher> {
        let (program, arguments) = command_line.split_first().context("name a program to run after `--`")?;
        let signals = Signals::catch().context("cannot handle signals")?;
        let directory = Scratch::new()?;
        let layer = Layer::unpack(directory.for_clinch())?;
        let mut command = Command::new(program);
        command.args(arguments).envs(layer.environment());
        command.env(MODES_VARIABLE, modes.iter().map(|mode| mode.name()).collect::<Vec<_>>().join(","));
        // A clinch inside another tries launches and answers tests only if it is asked to itself.
        command.env_remove(clinch_model::trial::DIRECTORY_VARIABLE).env_remove(QUESTIONS_VARIABLE);
        tree::adopt_orphans(&mut command);
        Ok(Launcher { command, time_limit: None, signals, directory, _layer: layer })
    }

    /// Sets an environment variable for later runs.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Launcher {
        self.command.env(name, value);
        self
    }

    /// Limits how long each later run may take.
    pub fn time_limit(&mut self, limit: Duration) -> &mut Launcher {
        self.time_limit = Some(limit);
        self
    }

    /// Redirects the input or output of later runs. A pipe would fill up, so use a file.
    pub fn stdio(&mut self, redirect: impl FnOnce(&mut Command)) -> &mut Launcher {
        redirect(&mut self.command);
        self
    }

    /// Runs the program, and gives `receive` each record as it arrives.
    ///
    /// It is an error if the program cannot be started, or if the layer says that it failed.
    pub fn run(&mut self, mut receive: impl FnMut(Envelope) -> Reaction) -> Result<Outcome> {
        self.run_ticking(|envelope| envelope.map_or(Reaction::Continue, &mut receive))
    }

    /// Like [`Launcher::run`], but `receive` also gets `None` many times a second.
    pub fn run_ticking(&mut self, mut receive: impl FnMut(Option<Envelope>) -> Reaction) -> Result<Outcome> {
        let mut inbox = Inbox::new(self.directory.for_program()).context("cannot make a temporary file")?;
        let start = Instant::now();
        let child = self.command.env(CHANNEL_VARIABLE, inbox.path()).spawn();
        let root = child.map_err(|error| cannot_start(self.command.get_program(), &error))?.id();

        let (mut users, mut failure) = (Users::default(), None);
        let (mut ended, mut verdict, mut kill_at) = (None, None, None);
        loop {
            let reaped = tree::reap(root);
            ended = ended.or(reaped.root.map(|ending| (ending, Instant::now())));
            for envelope in inbox.read() {
                let envelope = match envelope {
                    Ok(envelope) => envelope,
                    Err(error) => {
                        failure.get_or_insert(error);
                        continue;
                    }
                };
                let pid = envelope.process.pid;
                match &envelope.record {
                    Record::Started { .. } => users.pids.extend([pid]),
                    Record::Failure { reason } => drop(failure.get_or_insert(anyhow!("{reason}"))),
                    _ => {}
                }
                if receive(Some(envelope)) == Reaction::Kill {
                    tree::signal_one(pid, libc::SIGKILL);
                }
            }
            receive(None);
            if let Some((ending, since)) = ended {
                let settling = since.elapsed() < GRACE || kill_at.is_some();
                if !reaped.others_left || !(settling || users.keep_waiting()) {
                    let failure = failure.or_else(|| inbox.loss());
                    let ending = verdict.unwrap_or(self.signals.explain(ending));
                    return failure.map_or(
                        Ok(Outcome { ending, saw_opencl: !users.pids.is_empty(), elapsed: since - start }),
                        Err,
                    );
                }
            }
            if verdict.is_none() && self.time_limit.is_some_and(|limit| start.elapsed() > limit) {
                (verdict, kill_at) = (Some(Ending::TimedOut), Some(Instant::now()));
            }
            if kill_at.is_some_and(|time| time <= Instant::now()) {
                tree::signal_all(libc::SIGKILL);
            }
            if let Some(signal) = self.signals.wait(TICK, ended.is_some()) {
                tree::signal_all(signal);
                verdict = Some(Ending::Interrupted(signal));
                kill_at.get_or_insert(Instant::now() + GRACE);
            }
        }
    }
}

/// The processes that have called OpenCL.
#[derive(Default)]
struct Users {
    pids: BTreeSet<u32>,
    announced: bool,
}

impl Users {
    /// Whether one is still running after the program has ended. Other processes may be daemons, and are left.
    fn keep_waiting(&mut self) -> bool {
        let Some(pid) = tree::descendants().into_iter().find(|pid| self.pids.contains(pid)) else {
            return false;
        };
        if !std::mem::replace(&mut self.announced, true) {
            say(&format!("clinch: waiting for process {pid}, which still uses OpenCL; Ctrl-C stops it"));
        }
        true
    }
}

fn cannot_start(program: &OsStr, error: &io::Error) -> anyhow::Error {
    let path = Path::new(program);
    let bare = !program.as_encoded_bytes().contains(&b'/');
    let name = path.display();
    match error.kind() {
        io::ErrorKind::NotFound if bare && path.is_file() => {
            anyhow!(
                "cannot run `{name}`: it is not on PATH; for the file in this directory, write `./{name}`"
            )
        }
        io::ErrorKind::NotFound if bare => anyhow!("cannot run `{name}`: no such program is on PATH"),
        io::ErrorKind::NotFound if path.exists() => anyhow!(
            "cannot run `{name}`: its interpreter was not found; in a script, check the `#!` line and its line ending"
        ),
        io::ErrorKind::NotFound => anyhow!("cannot run `{name}`: there is no such file"),
        io::ErrorKind::PermissionDenied if path.is_dir() => anyhow!("cannot run `{name}`: it is a directory"),
        io::ErrorKind::PermissionDenied => anyhow!("cannot run `{name}`: it is not executable"),
        _ => anyhow!("cannot run `{name}`: {error}"),
    }
}

/// Reads a time limit from the command line.
pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds: &f64| seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds above 0")
}
