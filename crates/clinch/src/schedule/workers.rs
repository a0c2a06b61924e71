//! Threads that all contexts share, and running user code safely on them.

use super::without_waiting;
use crate::{
    Error, Result,
    sync::{
        Condvar, Instant, Mutex,
        thread::{self, JoinHandle},
        thread_local,
    },
};
use std::{
    cell::Cell,
    collections::VecDeque,
    num::NonZero,
    panic::{self, AssertUnwindSafe},
    sync::LazyLock,
    time::Duration,
};

/// Copies to and from pinned memory.
pub(crate) static STAGING: Workers = Workers::new("staging", staging_threads);
/// Runs the program's closures. Those may wait for one another, so none ever waits for a thread.
pub(crate) static HOST_STEPS: Workers = Workers::new("host", || usize::MAX);

const IDLE_LIMIT: Duration = Duration::from_secs(10);

/// One thread copies at about a sixth of the speed of a PCIe 5 link, and a link has two directions.
pub(crate) fn staging_threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| (std::thread::available_parallelism().map_or(1, NonZero::get) * 3 / 4).clamp(2, 12));
    *THREADS
}

thread_local! {
    static IN_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

/// Whether work in flight may be waiting for this thread, which must then not wait for that work.
pub(crate) fn in_background() -> bool {
    IN_BACKGROUND.get()
}

pub(super) fn as_background(work: impl FnOnce()) {
    let before = IN_BACKGROUND.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| without_waiting(work)));
    IN_BACKGROUND.set(before);
    outcome.unwrap_or_else(|panic| panic::resume_unwind(panic));
}

/// Turns a panic in user code into an error.
pub(crate) fn catch<R>(work: impl FnOnce() -> R) -> Result<R> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Error::host(format!("a host step panicked ({}); correct its closure", text.unwrap_or("no message")))
    })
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
    state: Mutex<State>,
    has_job: Condvar,
}

struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
}

impl Workers {
    const fn new(role: &'static str, limit: fn() -> usize) -> Self {
        let state = Mutex::new(State { jobs: VecDeque::new(), threads: 0, idle: 0 });
        Self { role, limit, state, has_job: Condvar::new() }
    }

    /// If the system has no thread to give, the job runs here.
    pub(crate) fn run(&'static self, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if state.jobs.len() >= state.idle && state.threads < (self.limit)() {
            if spawn(self.role, || as_background(|| self.work())).is_err() {
                drop(state);
                return as_background(job);
            }
            state.threads += 1;
        }
        state.jobs.push_back(Box::new(job));
        drop(state);
        self.has_job.notify_one();
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while let Some(job) = state.jobs.pop_front() {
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
