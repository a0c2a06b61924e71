//! The processes below clinch. They stay in its process group, so that they keep the terminal.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use super::Ending;

/// Keeps every descendant below clinch when its parent dies, and ends the program if clinch is killed outright.
pub fn adopt_orphans(command: &mut Command) {
    // SAFETY: each call only sets a flag of its own process, which is allowed between `fork` and `exec`.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1usize);
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize);
            Ok(())
        });
    }
}

pub struct Reaped {
    /// How the program ended, if it just did.
    pub root: Option<Ending>,
    /// Whether any child is still alive.
    pub others_left: bool,
}

/// Collects the children that have ended.
pub fn reap(root: u32) -> Reaped {
    let mut ending = None;
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the answer.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            pid @ ..=0 => return Reaped { root: ending, others_left: pid == 0 },
            pid if pid as u32 != root => {}
            _ if libc::WIFSIGNALED(status) => ending = Some(Ending::Signalled(libc::WTERMSIG(status))),
            _ => ending = Some(Ending::Exited(libc::WEXITSTATUS(status))),
        }
    }
}

fn parent(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The fields are "pid (name) state parent", and the name may hold anything.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// A process, its parent, and so on, as far as they are still there.
pub fn ancestry(pid: u32) -> Vec<u32> {
    std::iter::successors(Some(pid), |&pid| parent(pid)).collect()
}

/// Every process below clinch.
pub fn descendants() -> Vec<u32> {
    let with_parent = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        Some((pid, parent(pid)?))
    };
    let mut all: Vec<_> =
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent).collect();
    let (mut found, mut parents) = (Vec::new(), vec![process::id()]);
    while let Some(parent) = parents.pop() {
        parents.extend(
            all.extract_if(.., |entry| entry.1 == parent).map(|(pid, _)| pid).inspect(|&pid| found.push(pid)),
        );
    }
    found
}

pub fn signal_all(signal: i32) {
    descendants().into_iter().for_each(|pid| send(pid, signal));
}

/// Signals `pid` only if it is below clinch: a process in a container knows itself by another's number.
pub fn signal_one(pid: u32, signal: i32) {
    if descendants().contains(&pid) {
        send(pid, signal);
    }
}

fn send(pid: u32, signal: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid as i32, signal) };
}
