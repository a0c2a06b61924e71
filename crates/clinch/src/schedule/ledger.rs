//! What all lanes of a context account for together: work in flight, failures and measurements.

use super::Budget;
use crate::{
    Error, Result,
    driver::process,
    meter::Meter,
    sync::{
        Mutex, OnceLock,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
        thread,
    },
};
use std::sync::Arc;

/// A program that never looks at its errors must not run out of memory through them.
const KEPT_FAILURES: usize = 1024;

/// A first cause, shared by every command that it brings down.
pub(super) struct Failure {
    error: Error,
    reported: AtomicBool,
}

impl Failure {
    pub(super) fn is_reported(&self) -> bool {
        self.reported.load(Relaxed)
    }

    pub(super) fn report(&self) -> Error {
        self.reported.store(true, Relaxed);
        self.error.clone()
    }

    #[cold]
    pub(super) fn report_as_cause(&self) -> Error {
        Error::DependencyFailed { cause: Box::new(self.report().first_cause().clone()) }
    }
}

pub(crate) struct Ledger {
    pub(crate) budget: Budget,
    pub(crate) meter: Meter,
    /// Whether every command gets an event.
    pub(super) checked: bool,
    unreported: Mutex<Vec<Arc<Failure>>>,
    lost: OnceLock<Arc<Failure>>,
    /// The number of [`Release`] values.
    releases: AtomicUsize,
}

/// Stands for a thread that is putting a held command in its lane. The command can finish before that thread has dropped
/// the references to its memory.
pub(super) struct Release<'a>(&'a Ledger);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.releases.fetch_sub(1, SeqCst);
    }
}

impl Ledger {
    pub(crate) fn new(budget: Budget, meter: Meter, checked: bool) -> Self {
        let checked = checked || meter.is_profiling();
        let (unreported, releases) = (Mutex::default(), AtomicUsize::new(0));
        Self { budget, meter, checked, unreported, lost: OnceLock::new(), releases }
    }

    pub(super) fn begin_release(&self) -> Release<'_> {
        self.releases.fetch_add(1, SeqCst);
        Release(self)
    }

    /// After this, no command that is known to be done keeps device memory alive.
    pub(crate) fn wait_for_releases(&self) {
        while self.releases.load(SeqCst) > 0 && !process::is_forked() {
            thread::yield_now();
        }
    }

    pub(super) fn fail(&self, error: Error) -> Arc<Failure> {
        let failure = Arc::new(Failure { error, reported: AtomicBool::new(false) });
        let mut unreported = self.unreported.lock();
        unreported.retain(|earlier| !earlier.is_reported());
        if unreported.len() < KEPT_FAILURES {
            unreported.push(failure.clone());
        }
        failure
    }

    /// After a command has failed on the device, OpenCL promises nothing about the context. The same goes for a
    /// driver that cannot flush or wait: there is no telling what has run.
    pub(crate) fn lose(&self, error: Error) {
        self.lost.get_or_init(|| self.fail(error));
    }

    /// For the error of an enqueue: if a part of the command was taken, its target holds a mix of old and new bytes.
    pub(crate) fn lose_if_half_done(&self, error: &Error) {
        if matches!(error, Error::CommandFailed { .. }) {
            self.lose(error.clone());
        }
    }

    pub(super) fn lost(&self) -> Option<&Arc<Failure>> {
        self.lost.get()
    }

    #[inline]
    pub(crate) fn ensure_usable(&self) -> Result<()> {
        process::ensure_usable()?;
        self.lost().map_or(Ok(()), |failure| Err(failure.report_as_cause()))
    }

    /// The oldest failure that the program has not been told of, or the loss of the context.
    pub(crate) fn report(&self) -> Result<()> {
        let unreported = self.unreported.lock();
        let first = unreported.iter().find(|failure| !failure.is_reported());
        first.or(self.lost()).map_or(Ok(()), |failure| Err(failure.report()))
    }
}
