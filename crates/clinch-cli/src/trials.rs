//! Starts a trial process for each checked process that asks for one, under `clinch check --kernels`.
//!
//! They are children of clinch and not of the program, which would otherwise see them in `wait`.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, anyhow};
use clinch_model::record::{LAYER_VARIABLE, VARIABLE_PREFIX};
use clinch_model::trial::{DIRECTORY_VARIABLE, Hello, SECONDS_VARIABLE, SOCKET, decode};
use tempfile::TempDir;

use crate::launch::{self, Launcher};

/// A process sends its greeting as soon as it has connected, unless it was stopped just then.
const PATIENCE: Duration = Duration::from_secs(10);

/// The arguments of the hidden command that is a trial process.
#[derive(clap::Args)]
pub struct Args {
    loader: OsString,
    #[arg(long)]
    may_protect: bool,
}

/// Serves the checked process whose socket is the standard input.
pub fn run(args: &Args) -> Result<u8> {
    let stream = io::stdin().as_fd().try_clone_to_owned()?;
    clinch_trial::serve(stream.into(), &args.loader, args.may_protect, time_limit()?)
}

fn time_limit() -> Result<Option<Duration>> {
    let parse = |text: OsString| launch::parse_seconds(text.to_string_lossy().trim());
    env::var_os(SECONDS_VARIABLE)
        .map(parse)
        .transpose()
        .map_err(|advice| anyhow!("{SECONDS_VARIABLE}: {advice}"))
}

pub struct Trials {
    listener: UnixListener,
    _directory: TempDir,
}

impl Trials {
    /// Has the launcher's program ask for trials.
    pub fn attach(launcher: &mut Launcher) -> Result<Trials> {
        time_limit()?;
        let mut listen = || {
            // Whoever can connect can have code run, so no other user may.
            let directory = tempfile::Builder::new()
                .prefix("clinch-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir()?;
            // The path of a socket must be short, and that of the directory need not be.
            let opened = File::open(&directory)?;
            let listener = UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", opened.as_raw_fd()))?;
            listener.set_nonblocking(true)?;
            launcher.env(DIRECTORY_VARIABLE, directory.path());
            io::Result::Ok(Trials { listener, _directory: directory })
        };
        listen().context("cannot make a socket for `--kernels`; set TMPDIR to a local directory")
    }

    /// Starts the trial processes that have been asked for. If one cannot start, its program sees the socket close.
    pub fn serve(&self) {
        while let Ok((stream, _)) = self.listener.accept() {
            let _ = start(stream);
        }
    }
}

fn start(mut stream: UnixStream) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let Hello { environment, loader, may_protect } = decode(&mut stream)?;
    stream.set_read_timeout(None)?;
    let layer = environment.iter().find(|(name, _)| name == LAYER_VARIABLE).map(|(_, path)| path.clone());
    let mut command = Command::new("/proc/self/exe");
    command.env_clear();
    for (name, value) in environment {
        if name == "LD_PRELOAD" {
            let others = env::split_paths(&value).filter(|item| Some(item.as_os_str()) != layer.as_deref());
            command.env(name, env::join_paths(others).map_err(io::Error::other)?);
        } else if name == SECONDS_VARIABLE
            || !(name == "OPENCL_LAYERS" || name.as_bytes().starts_with(VARIABLE_PREFIX.as_bytes()))
        {
            command.env(name, value);
        }
    }
    command.arg("trials").args(may_protect.then_some("--may-protect")).arg("--").arg(loader);
    // What a kernel prints, the program's own launch prints too. The launcher collects the process when it ends.
    command.stdin(OwnedFd::from(stream)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}
