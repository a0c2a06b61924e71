//! What the process's threads are doing, as `/proc` tells it.

use std::time::Duration;

use super::{files, threads};

/// A thread of this process, by the kernel's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread(libc::pid_t);

/// How likely a thread is to make another OpenCL call unprompted, least likely first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// Only another thread can wake it.
    Parked,
    /// It waits with a time limit or for a descriptor, as the spare threads of drivers and runtimes do.
    Idle,
    /// It sleeps for a set time.
    Sleeping,
    /// It computes, or reads or writes.
    Working,
}

impl Thread {
    pub fn current() -> Thread {
        thread_local!(static CURRENT: Thread = Thread(threads::own_id()));
        CURRENT.with(|thread| *thread)
    }

    /// Every thread of the process, unless they cannot be listed.
    pub fn all() -> Option<Vec<Thread>> {
        Some(threads::all()?.into_iter().map(Thread).collect())
    }

    fn read(self, file: &str) -> Option<String> {
        files::read(format!("/proc/self/task/{}/{file}", self.0))
    }

    fn state(self) -> Option<char> {
        self.read("stat")?.rsplit_once(") ")?.1.chars().next()
    }

    /// Whether it is on a processor, or waiting for one or for a disk.
    pub fn is_running(self) -> bool {
        matches!(self.state(), Some('R' | 'D'))
    }

    /// In steps of 10 ms.
    pub fn processor_time(self) -> Option<Duration> {
        let stat = self.read("stat")?;
        let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: u64 = user_and_system.map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<_>>()?;
        Some(Duration::from_millis(10 * ticks))
    }

    pub fn activity(self) -> Activity {
        match self.state() {
            None | Some('Z' | 'X') => Activity::Parked,
            Some('S') => self.read("syscall").map_or(Activity::Idle, |call| blocked_in(&call)),
            Some(_) => Activity::Working,
        }
    }
}

/// Reads a system call's number and arguments.
fn blocked_in(call: &str) -> Activity {
    let mut words = call.split_whitespace();
    match words.next().and_then(|number| number.parse().ok()) {
        Some(libc::SYS_futex) if words.nth(3) == Some("0x0") => Activity::Parked,
        Some(libc::SYS_futex | libc::SYS_restart_syscall | libc::SYS_ppoll | libc::SYS_epoll_pwait) => {
            Activity::Idle
        }
        #[cfg(target_arch = "x86_64")]
        Some(libc::SYS_poll | libc::SYS_epoll_wait) => Activity::Idle,
        Some(libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_pselect6) => Activity::Sleeping,
        _ => Activity::Working,
    }
}
