//! The life of one command, and those who wait for it.

use super::{
    Lane, Listener, block_on,
    held::{Held, Ready},
    lane::Patience,
    ledger::Failure,
    signal::{Subscribers, Subscription},
    steps::StepId,
};
use crate::{
    Result,
    driver::process,
    sync::{Mutex, OnceLock},
};
use std::{
    future::poll_fn,
    mem,
    sync::{
        Arc,
        atomic::{
            AtomicU64, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
    task::{Poll, Waker},
    time::Duration,
};

/// How many host steps in the process are not done.
static STEPS: AtomicUsize = AtomicUsize::new(0);

/// A position in a lane. The first command is number 1.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) lane: Arc<Lane>,
    pub(crate) number: u64,
}

#[derive(Clone)]
pub(super) enum Outcome {
    Succeeded,
    Failed(Arc<Failure>),
    /// It never ran, or its result cannot be trusted, because another command failed.
    Abandoned(Arc<Failure>),
}

#[derive(Default)]
pub(crate) struct Command {
    place: OnceLock<Place>,
    outcome: OnceLock<Outcome>,
    waiters: Mutex<Option<Box<Waiters>>>,
    gating: Gating,
    step: Option<Box<StepId>>,
    /// In nanoseconds, if the context profiles. It is final once the command is done.
    device_time: AtomicU64,
}

/// Whether only the program itself can let a command go on.
#[derive(Default)]
enum Gating {
    #[default]
    Free,
    Gate,
    Behind(Box<[Arc<Command>]>),
}

#[derive(Default)]
struct Waiters {
    for_submission: Vec<Arc<Held>>,
    for_completion: Vec<Arc<Held>>,
    futures: Subscribers,
    /// Somebody waits, so the lane must report the completion at once.
    wanted: bool,
    /// While this command is held, those of its dependencies that were held too.
    held_dependencies: Vec<Arc<Command>>,
}

impl Command {
    pub(super) fn submitted(place: Place) -> Arc<Self> {
        Arc::new(Self { place: place.into(), ..Self::default() })
    }

    /// A command with nothing to do.
    pub(crate) fn done() -> Arc<Self> {
        Arc::new(Self { outcome: Outcome::Succeeded.into(), ..Self::default() })
    }

    pub(super) fn gate() -> Arc<Self> {
        Arc::new(Self { gating: Gating::Gate, ..Self::default() })
    }

    pub(super) fn held_behind<'a>(
        earlier: impl Iterator<Item = &'a Arc<Self>>,
        step: Option<StepId>,
    ) -> Arc<Self> {
        let held_dependencies: Vec<_> = earlier.filter(|command| command.is_held()).cloned().collect();
        let mut gates: Vec<Arc<Self>> = Vec::new();
        for command in &held_dependencies {
            match &command.gating {
                Gating::Free => {}
                Gating::Gate => gates.push(command.clone()),
                Gating::Behind(theirs) => gates.extend_from_slice(theirs),
            }
        }
        gates.retain(|gate| !gate.is_done());
        gates.sort_by_key(Arc::as_ptr);
        gates.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let gating = if gates.is_empty() { Gating::Free } else { Gating::Behind(gates.into()) };
        let waiters = Mutex::new(Some(Box::new(Waiters { held_dependencies, ..Waiters::default() })));
        if step.is_some() {
            STEPS.fetch_add(1, SeqCst);
        }
        Arc::new(Self { gating, waiters, step: step.map(Box::new), ..Self::default() })
    }

    /// Whether it is neither in a lane nor done.
    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.place().is_none() && !self.is_done()
    }

    pub(super) fn held_dependencies(&self) -> Vec<Arc<Self>> {
        self.waiters.lock().as_ref().map_or_else(Vec::new, |waiters| waiters.held_dependencies.clone())
    }

    pub(super) fn any_step_is_unfinished() -> bool {
        STEPS.load(SeqCst) > 0
    }

    pub(super) fn step(&self) -> Option<&StepId> {
        self.step.as_deref()
    }

    pub(crate) fn device_time(&self) -> Duration {
        Duration::from_nanos(self.device_time.load(Relaxed))
    }

    pub(super) fn add_device_time(&self, time: Duration) {
        self.device_time.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub(crate) fn is_gated(&self) -> bool {
        match &self.gating {
            Gating::Free => false,
            Gating::Gate => !self.is_done(),
            Gating::Behind(gates) => gates.iter().any(|gate| !gate.is_done()),
        }
    }

    #[inline]
    pub(crate) fn place(&self) -> Option<&Place> {
        self.place.get()
    }

    /// Whether it is known to be done. This does not ask the driver.
    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.outcome.get().is_some()
    }

    #[inline]
    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.outcome.get(), Some(Outcome::Succeeded))
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure().is_some()
    }

    #[inline]
    pub(super) fn failure(&self) -> Option<&Arc<Failure>> {
        match self.outcome.get()? {
            Outcome::Succeeded => None,
            Outcome::Failed(failure) | Outcome::Abandoned(failure) => Some(failure),
        }
    }

    /// The outcome so far, for handing to the program: a failure now counts as reported.
    pub(crate) fn report(&self) -> Result<()> {
        match self.outcome.get() {
            None => process::ensure_usable(),
            Some(Outcome::Succeeded) => Ok(()),
            Some(Outcome::Failed(failure)) => Err(failure.report()),
            Some(Outcome::Abandoned(failure)) => Err(failure.report_as_cause()),
        }
    }

    /// Whether it has failed, and the program has been told.
    pub(super) fn has_reported_failure(&self) -> bool {
        self.failure().is_some_and(|failure| failure.is_reported())
    }

    /// Records that a held command has reached its lane.
    pub(super) fn set_place(&self, place: Place, ready: &mut Ready) {
        let place = self.place.get_or_init(|| place);
        let (released, wanted) = match &mut *self.waiters.lock() {
            Some(waiters) => {
                waiters.held_dependencies.clear();
                (mem::take(&mut waiters.for_submission), waiters.wanted)
            }
            None => return,
        };
        if wanted {
            place.lane.want(place.number);
        }
        ready.count_down(released);
    }

    /// Wakes futures, so call it with no lock held.
    pub(super) fn complete(&self, outcome: Outcome, ready: &mut Ready) {
        self.outcome.get_or_init(|| {
            if self.step.is_some() {
                STEPS.fetch_sub(1, SeqCst);
            }
            outcome
        });
        let Some(waiters) = self.waiters.lock().take() else { return };
        ready.count_down(waiters.for_submission);
        ready.count_down(waiters.for_completion);
        waiters.futures.wake();
    }

    /// Has `held` counted down once this command is in a lane or done. False if it already is.
    pub(super) fn notify_submission(&self, held: &Arc<Held>) -> bool {
        let mut waiters = self.waiters.lock();
        let pending = self.is_held();
        if pending {
            waiters.get_or_insert_default().for_submission.push(held.clone());
        }
        pending
    }

    /// Has `held` counted down once this command is done. False if it already is.
    pub(super) fn notify_completion(&self, held: &Arc<Held>) -> bool {
        self.add_waiter(|waiters| waiters.for_completion.push(held.clone()))
    }

    /// False if there is nothing to wait for: it is done, or the process was forked, which `report` then says.
    pub(crate) fn subscribe(&self, subscription: &Subscription) -> bool {
        process::ensure_usable().is_ok() && self.add_waiter(|waiters| waiters.futures.add(subscription))
    }

    fn add_waiter(&self, add: impl FnOnce(&mut Waiters)) -> bool {
        {
            let mut waiters = self.waiters.lock();
            if self.is_done() {
                return false;
            }
            let waiters = waiters.get_or_insert_default();
            add(waiters);
            waiters.wanted = true;
        }
        if let Some(place) = self.place() {
            place.lane.want(place.number);
        }
        true
    }

    /// Asks the driver without blocking. True means that the result is safe to use.
    pub(crate) fn check(&self) -> bool {
        self.settle(Patience::None)
    }

    fn settle(&self, patience: Patience) -> bool {
        if process::ensure_usable().is_err() {
            return true;
        }
        if let (false, Some(place)) = (self.is_done(), self.place()) {
            place.lane.settle(place.number, patience);
        }
        self.is_done()
    }

    pub(crate) fn poll(&self, listener: &mut Listener, waker: &Waker) -> Poll<()> {
        if !self.is_done() && self.subscribe(&listener.arm(waker)) { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Blocks in the driver if it can, which is quickest, and then does the lane's bookkeeping.
    pub(crate) fn wait(&self) {
        if !self.settle(Patience::Block) {
            self.sleep_until_done();
        }
    }

    /// Leaves the bookkeeping to the lane's thread, so no user code runs here and the caller may hold a lock.
    pub(crate) fn sleep_until_done(&self) {
        let mut listener = Listener::default();
        block_on(poll_fn(|context| self.poll(&mut listener, context.waker())));
    }
}
