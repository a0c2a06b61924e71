//! Sending commands to lanes, or holding them on the host until they can go.

use super::{
    Caller, Command, Completer, Dependencies, Lane, Ledger, OutOfReach, Payload, Placement, Step, Ticket,
    lane::Submission, watcher::Watcher,
};
use crate::{
    Error, Result,
    driver::{Operation, Queue, process},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
        thread,
    },
};
use std::{collections::BTreeMap, mem, sync::Arc};

#[allow(clippy::large_enum_variant, reason = "boxing a launch would cost every launch an allocation")]
pub(crate) enum Work {
    /// Goes to the driver once its dependencies have, which must all be of this context.
    Device { placement: Placement, operation: Operation, payload: Option<Payload> },
    /// Is called once its dependencies are done. It hands the job to another thread and returns.
    Host(Box<dyn FnOnce(Completer) + Send>),
    /// Runs the program's code, once its dependencies are done.
    Step(Step),
    /// Is done once its dependencies are, and has the device time of the first.
    Join,
}

impl Work {
    pub(crate) fn device(lane: &Arc<Lane>, operation: Operation) -> Self {
        Self::placed(Placement::On(lane.clone()), operation)
    }

    pub(crate) fn placed(placement: Placement, operation: Operation) -> Self {
        Self::Device { placement, operation, payload: None }
    }
}

/// The work that one call of `finish` waits for.
pub(crate) struct Finishing {
    pub(crate) commands: Vec<Arc<Command>>,
    with_destructors: bool,
}

pub(crate) struct Scheduler {
    pub(crate) ledger: Arc<Ledger>,
    /// Whether the device is the CPU. A thread that spins must then yield, since the device may need its core.
    pub(crate) on_host_cores: bool,
    watchers: Mutex<Vec<Arc<Watcher>>>,
    /// Every command that is neither in a lane nor done, oldest first.
    pub(super) held: Mutex<BTreeMap<u64, (Arc<Command>, Ticket)>>,
    next_id: AtomicU64,
    /// Gives pooled memory back to the driver.
    reclaim: Box<dyn Fn() + Send + Sync>,
}

impl Scheduler {
    pub(crate) fn new(
        ledger: Arc<Ledger>,
        on_host_cores: bool,
        reclaim: Box<dyn Fn() + Send + Sync>,
    ) -> Self {
        Self {
            ledger,
            on_host_cores,
            watchers: Mutex::default(),
            held: Mutex::default(),
            next_id: AtomicU64::new(0),
            reclaim,
        }
    }

    /// A scheduler with no lanes, for steps that are to run after this one has been closed.
    pub(crate) fn detached(&self) -> Arc<Self> {
        Arc::new(Self::new(self.ledger.clone(), false, Box::new(|| ())))
    }

    pub(crate) fn add_lane(&self, name: &str, is_compute: bool, queue: Queue) -> Result<Arc<Lane>> {
        let mut watchers = self.watchers.lock();
        let lane = Arc::new(Lane::new(watchers.len(), name, is_compute, queue, self.ledger.clone()));
        watchers.push(Arc::new(Watcher::start(lane.clone())?));
        Ok(lane)
    }

    pub(super) fn watchers(&self) -> Vec<Arc<Watcher>> {
        self.watchers.lock().clone()
    }

    /// An error means that nothing was done, and that the ticket is still the caller's. So is the work.
    pub(crate) fn submit(
        self: &Arc<Self>,
        work: &mut Work,
        after: &mut Dependencies,
        ticket: Ticket,
    ) -> Result<Arc<Command>> {
        let unhindered = self.is_unhindered(after)?;
        if unhindered && let Work::Device { placement, operation, payload } = work {
            let mut new = Submission { operation, payload, ticket, held: None, is_guest: false };
            if let Some((command, _)) = self.place(placement, &mut new, after)? {
                return Ok(command);
            }
        }
        Ok(self.hold(mem::replace(work, Work::Join), mem::take(after), ticket))
    }

    /// `submit` for a launch. The operation is taken only if it is held, which spares a launch the copying.
    #[inline]
    pub(crate) fn submit_on(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        operation: &mut Operation,
        after: &mut Dependencies,
        ticket: Ticket,
    ) -> Result<Arc<Command>> {
        if self.is_unhindered(after)? {
            let mut new = Submission { operation, payload: &mut None, ticket, held: None, is_guest: false };
            if let Some((command, _)) = self.reclaiming(|| lane.push(&mut new, after, None))? {
                return Ok(command);
            }
        }
        let operation = mem::replace(operation, Operation::Marker(Vec::new()));
        Ok(self.hold(Work::device(lane, operation), mem::take(after), ticket))
    }

    /// Whether none of the dependencies is held. It is an error if an input has failed.
    #[inline]
    fn is_unhindered(&self, after: &Dependencies) -> Result<bool> {
        // Looked at before the failures, so that none can slip in between.
        let unhindered = !after.iter().any(|earlier| earlier.command.is_held());
        let failure = self.ledger.lost().or_else(|| failed_input(after));
        failure.map_or(Ok(unhindered), |failure| Err(failure.report_as_cause()))
    }

    /// Like `submit`, but every failure goes to the command.
    pub(crate) fn hold(self: &Arc<Self>, work: Work, after: Dependencies, ticket: Ticket) -> Arc<Command> {
        if process::ensure_usable().is_err() {
            // Waiting for any unfinished command gives that error.
            return Command::gate();
        }
        let step = if let Work::Step(step) = &work { Some(step.id) } else { None };
        let command = Command::held_behind(after.iter().map(|earlier| &earlier.command), step);
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.held.lock().insert(id, (command.clone(), ticket));
        Completer::new(self, command.clone(), Some((id, ticket))).start_after(work, after);
        if !ticket.is_free() {
            // Whoever waits for room may now be waiting for a gate, or for itself.
            self.ledger.budget.wake_waiters();
        }
        command
    }

    /// A command that only the program can complete. `finish` does not wait for it, only for what is behind it.
    pub(crate) fn gate(self: &Arc<Self>) -> Completer {
        Completer::new(self, Command::gate(), None)
    }

    /// If the device is full, tries once more after giving pooled memory back.
    #[inline]
    pub(super) fn reclaiming<T>(&self, mut enqueue: impl FnMut() -> Result<T>) -> Result<T> {
        match enqueue() {
            Err(Error::DeviceFull { .. }) => {
                (self.reclaim)();
                enqueue()
            }
            pushed => pushed,
        }
    }

    /// Commands such that, once they are done, so is everything that has been submitted.
    pub(crate) fn outstanding(&self) -> Vec<Arc<Command>> {
        // A command enters its lane before it leaves `held`, so this order misses none.
        let mut commands: Vec<_> = self.held.lock().values().map(|(command, _)| command.clone()).collect();
        self.watchers().iter().for_each(|watcher| watcher.lane.outstanding(&mut commands));
        commands
    }

    /// What a `finish` that is called now, on this thread, has to wait for.
    pub(crate) fn to_finish(&self) -> Result<Finishing> {
        process::ensure_usable()?;
        let (mut commands, caller) = (self.outstanding(), Caller::current());
        if let Caller::Step { .. } = caller {
            let mut out_of_reach = OutOfReach::new();
            commands.retain(|command| !out_of_reach.contains(command));
        }
        Ok(Finishing { commands, with_destructors: caller == Caller::Program })
    }

    /// Waits, and then reports the oldest failure that nothing else has.
    pub(crate) fn finish(&self, finishing: Finishing) -> Result<()> {
        finishing.commands.iter().for_each(|command| command.wait());
        if finishing.with_destructors {
            // The commands have left these behind, to drop the owners of their host memory.
            let drops = |command: &&Arc<Command>| command.step().is_some_and(|step| step.is_destructor);
            let steps: Vec<_> =
                self.held.lock().values().map(|held| &held.0).filter(drops).cloned().collect();
            steps.iter().for_each(|step| step.wait());
            self.ledger.wait_for_releases();
        }
        self.ledger.report()
    }

    pub(crate) fn drain(&self) {
        self.outstanding().iter().for_each(|command| command.wait());
    }

    /// Waits for all work, then ends the lanes' threads and releases their queues.
    pub(crate) fn close(&self) {
        // A thread that has just completed a command may still hold some of its objects.
        while {
            self.drain();
            !self.held.lock().is_empty()
        } {
            thread::yield_now();
        }
        let watchers = mem::take(&mut *self.watchers.lock());
        watchers.iter().for_each(|watcher| watcher.stop());
    }
}

pub(super) fn failed_input(after: &Dependencies) -> Option<&Arc<super::ledger::Failure>> {
    after.iter().filter(|earlier| earlier.needs_result).find_map(|earlier| earlier.command.failure())
}
