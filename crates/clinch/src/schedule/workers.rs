//! Threads that all contexts share.

use super::{Caller, catch};
use crate::{
    Error, Result,
    sync::{
        Condvar, Instant, Mutex, MutexGuard,
        thread::{self, JoinHandle},
    },
};
use std::{collections::VecDeque, num::NonZero, sync::LazyLock, time::Duration};

/// Carries out staged transfers, and does the library's other work that never waits for a command.
pub(crate) static STAGING: Workers = Workers::new("staging", || 8, 0);

/// Helps with large copies of host memory.
pub(crate) static COPYING: Workers = Workers::new("copying", copy_helpers, 0);

/// Carries out the launches of checked mode. Each waits for its kernel, which must not hold a transfer up.
pub(crate) static CHECKING: Workers = Workers::new("checking", || 16, 0);

/// The threads for the program's closures. A step often waits for steps that it starts, so each depth of nesting has
/// threads of its own.
pub(super) fn host_steps(depth: usize) -> &'static Workers {
    static BY_DEPTH: [Workers; 3] = [const { Workers::new("host", || cores().max(32), 16) }; 3];
    &BY_DEPTH[depth.min(BY_DEPTH.len() - 1)]
}

const IDLE_LIMIT: Duration = Duration::from_secs(10);
/// If jobs wait and none starts for this long, those that run are probably waiting for one that does not.
const STALL: Duration = Duration::from_millis(100);

fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

/// One thread copies at about a sixth of the speed of a PCIe 5 link, and a link has two directions.
pub(crate) fn copy_helpers() -> usize {
    (cores() * 3 / 4).clamp(2, 12) - 1
}

pub(crate) fn spawn(role: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(format!("clinch {role}")).spawn(work).map_err(|error| {
        Error::host(format!("a thread could not be started ({error}); raise the process limit"))
    })
}

type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct Workers {
    role: &'static str,
    limit: fn() -> usize,
    /// How many threads are added beyond the limit after each stall.
    relief: usize,
    state: Mutex<State>,
    has_job: Condvar,
}

struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
    /// How many jobs have been started.
    started: u64,
    /// Whether a thread is looking out for stalls.
    supervised: bool,
}

impl Workers {
    const fn new(role: &'static str, limit: fn() -> usize, relief: usize) -> Self {
        let state = State { jobs: VecDeque::new(), threads: 0, idle: 0, started: 0, supervised: false };
        Self { role, limit, relief, state: Mutex::new(state), has_job: Condvar::new() }
    }

    /// If the system has no thread to give, the job runs here.
    pub(crate) fn run(&'static self, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if state.jobs.len() >= state.idle {
            if state.threads < (self.limit)() {
                if self.add_thread(&mut state).is_err() {
                    drop(state);
                    return drop(catch(|| Caller::Library.run(job)));
                }
            } else if self.relief > 0 && !state.supervised {
                state.supervised = spawn("supervisor", || self.supervise()).is_ok();
            }
        }
        state.jobs.push_back(Box::new(job));
        drop(state);
        self.has_job.notify_one();
    }

    fn add_thread(&'static self, state: &mut MutexGuard<'_, State>) -> Result<()> {
        spawn(self.role, || Caller::Library.run(|| self.work())).map(|_| state.threads += 1)
    }

    /// Steps may wait for one another, so one that waits for a thread must get one in the end.
    fn supervise(&'static self) {
        let mut state = self.state.lock();
        while !state.jobs.is_empty() {
            let started = state.started;
            drop(state);
            thread::sleep(STALL);
            state = self.state.lock();
            if state.started == started {
                // If the system has no thread to give now, the next round asks again.
                let _ = (0..self.relief.min(state.jobs.len())).try_for_each(|_| self.add_thread(&mut state));
            }
        }
        state.supervised = false;
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while let Some(job) = state.jobs.pop_front() {
            state.started += 1;
            drop(state);
            let _ = catch(job);
            state = self.state.lock();
            let idle_since = Instant::now();
            state.idle += 1;
            while state.jobs.is_empty() && idle_since.elapsed() < IDLE_LIMIT {
                state = self.has_job.wait_for(state, IDLE_LIMIT);
            }
            state.idle -= 1;
        }
        state.threads -= 1;
    }
}
