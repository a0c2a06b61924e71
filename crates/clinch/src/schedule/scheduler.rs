//! Sending commands to lanes, or holding them on the host until they can go.

use super::{
    Budget, Command, Dependencies, Lane, Ledger, Listener, Payload, Ticket, block_on,
    command::{Outcome, Place},
    lane::Submission,
    watcher::Watcher,
    workers::{as_background, catch},
};
use crate::{
    Error, Result,
    driver::{Operation, Queue},
    sync::{
        Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering},
        thread,
    },
};
use std::{
    collections::{BTreeMap, VecDeque},
    future::poll_fn,
    mem,
    sync::Arc,
    task::{Poll, Waker},
};

#[allow(clippy::large_enum_variant, reason = "boxing a launch would cost every launch an allocation")]
pub(crate) enum Work {
    /// Goes to the driver once its dependencies have, which must all be of this context.
    Device { lane: Arc<Lane>, operation: Operation, payload: Option<Payload> },
    /// Is called once its dependencies are done. It hands the job to another thread and returns.
    Host(Box<dyn FnOnce(Completer) + Send>),
    /// Is done once its dependencies are.
    Join,
}

impl Work {
    pub(crate) fn device(lane: &Arc<Lane>, operation: Operation) -> Self {
        Self::Device { lane: lane.clone(), operation, payload: None }
    }
}

pub(crate) struct Scheduler {
    pub(crate) ledger: Arc<Ledger>,
    /// Whether the device is the CPU, and so may need the core of a thread that spins.
    pub(crate) on_host_cores: bool,
    watchers: Mutex<Vec<Arc<Watcher>>>,
    /// Every command that is neither in a lane nor done, oldest first.
    held: Mutex<BTreeMap<u64, (Arc<Command>, Ticket)>>,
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

    pub(crate) fn add_lane(&self, name: impl FnOnce(usize) -> String, queue: Queue) -> Result<Arc<Lane>> {
        let mut watchers = self.watchers.lock();
        let lane = Arc::new(Lane::new(watchers.len(), &name(watchers.len()), queue, self.ledger.clone()));
        watchers.push(Arc::new(Watcher::start(lane.clone())?));
        Ok(lane)
    }

    fn watchers(&self) -> Vec<Arc<Watcher>> {
        self.watchers.lock().clone()
    }

    /// Waits for room for a command that holds `bytes` of host memory.
    #[inline]
    pub(crate) fn admit(&self, bytes: usize) -> Result<Ticket> {
        self.ledger.budget.try_take(bytes).map_or_else(|| self.admit_when_full(bytes), Ok)
    }

    #[cold]
    fn admit_when_full(&self, bytes: usize) -> Result<Ticket> {
        if !Budget::may_wait() {
            return Ok(self.ledger.budget.overdraw(bytes));
        }
        loop {
            let mut listener = Listener::default();
            block_on(poll_fn(|context| self.poll_room(bytes, &mut listener, context.waker())))?;
            if let Some(ticket) = self.ledger.budget.try_take(bytes) {
                return Ok(ticket);
            }
        }
    }

    pub(crate) fn poll_room(&self, bytes: usize, listener: &mut Listener, waker: &Waker) -> Poll<Result<()>> {
        let budget = &self.ledger.budget;
        if budget.has_room(bytes) {
            return Poll::Ready(Ok(()));
        }
        budget.subscribe(&listener.arm(waker));
        if budget.has_room(bytes) {
            return Poll::Ready(Ok(()));
        }
        let gated =
            self.held.lock().values().filter(|(command, _)| command.is_gated()).map(|held| held.1).sum();
        if !budget.fits_beside(gated, bytes) {
            return Poll::Ready(Err(Error::WouldDeadlock));
        }
        self.watchers().iter().for_each(|watcher| watcher.lane.want_all());
        Poll::Pending
    }

    /// An error means that nothing was done, and that the ticket is still the caller's. Work that is not held stays
    /// with the caller too, which spares a launch the copying.
    #[inline]
    pub(crate) fn submit(
        self: &Arc<Self>,
        work: &mut Work,
        after: &mut Dependencies,
        ticket: Ticket,
    ) -> Result<Arc<Command>> {
        // Looked at before the failures, so that none can slip in between.
        let unhindered =
            after.iter().all(|earlier| earlier.command.place().is_some() || earlier.command.is_done());
        if let Some(failure) = self.ledger.lost().or_else(|| failed_input(after)) {
            return Err(failure.report_as_cause());
        }
        if let (true, Work::Device { lane, operation, payload }) = (unhindered, &mut *work) {
            let submission = Submission { operation, payload, ticket, held: None };
            return self.enqueue(lane, submission, after).map(|(command, _)| command);
        }
        Ok(self.hold(mem::replace(work, Work::Join), mem::take(after), ticket))
    }

    /// Like `submit`, but every failure goes to the command.
    pub(crate) fn hold(self: &Arc<Self>, work: Work, after: Dependencies, ticket: Ticket) -> Arc<Command> {
        let completer =
            self.register(Command::held_behind(after.iter().map(|earlier| &earlier.command)), ticket);
        let command = completer.command.clone();
        let mut ready = Ready::default();
        Held::wait(Plan { completer, work, after, failure: None }, &mut ready);
        ready.release();
        if command.is_gated() {
            // Whoever waits for room may now be waiting for a gate.
            self.ledger.budget.wake_waiters();
        }
        command
    }

    /// A command that only the program can complete. `finish` does not wait for it, only for what is behind it.
    pub(crate) fn gate(self: &Arc<Self>) -> Completer {
        Completer { scheduler: self.clone(), command: Command::gate(), id: None, open: true }
    }

    fn register(self: &Arc<Self>, command: Arc<Command>, ticket: Ticket) -> Completer {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.held.lock().insert(id, (command.clone(), ticket));
        Completer { scheduler: self.clone(), command, id: Some((id, ticket)), open: true }
    }

    #[inline]
    fn enqueue(
        &self,
        lane: &Arc<Lane>,
        mut new: Submission<'_>,
        after: &Dependencies,
    ) -> Result<(Arc<Command>, u64)> {
        match lane.push(&mut new, after) {
            Err(Error::DeviceFull { .. }) => {
                (self.reclaim)();
                lane.push(&mut new, after)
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

fn failed_input(after: &Dependencies) -> Option<&Arc<super::ledger::Failure>> {
    after.iter().filter(|earlier| earlier.needs_result).find_map(|earlier| earlier.command.failure())
}

/// The duty to complete a command that is not in a lane. Dropping it fails the command.
pub(crate) struct Completer {
    scheduler: Arc<Scheduler>,
    pub(crate) command: Arc<Command>,
    id: Option<(u64, Ticket)>,
    open: bool,
}

impl Completer {
    pub(crate) fn finish(mut self, result: Result<()>) {
        self.conclude_now(result);
    }

    fn conclude_now(&mut self, result: Result<()>) {
        let outcome = result
            .map_or_else(|error| Outcome::Failed(self.scheduler.ledger.fail(error)), |()| Outcome::Succeeded);
        let mut ready = Ready::default();
        as_background(|| self.conclude(outcome, &mut ready));
        ready.release();
    }

    fn conclude(&mut self, outcome: Outcome, ready: &mut Ready) {
        if let Some((_, ticket)) = self.id {
            self.scheduler.ledger.budget.give_back(ticket);
        }
        self.command.complete(outcome, ready);
        self.leave();
    }

    fn leave(&mut self) {
        self.open = false;
        if let Some((id, _)) = self.id {
            self.scheduler.held.lock().remove(&id);
        }
    }
}

impl Drop for Completer {
    fn drop(&mut self) {
        if self.open {
            self.conclude_now(Err(Error::host("work on the host ended in a panic; correct its cause")));
        }
    }
}

struct Plan {
    completer: Completer,
    work: Work,
    after: Dependencies,
    /// Set once the command cannot run. It still stands in for its dependencies until they are done.
    failure: Option<Outcome>,
}

/// A command that counts its dependencies down.
pub(super) struct Held {
    remaining: AtomicUsize,
    plan: Mutex<Option<Plan>>,
}

impl Held {
    fn wait(plan: Plan, ready: &mut Ready) {
        let held =
            Arc::new(Self { remaining: AtomicUsize::new(plan.after.len() + 1), plan: Mutex::default() });
        let for_device = matches!(plan.work, Work::Device { .. });
        let mut passed = vec![held.clone()];
        for earlier in &plan.after {
            let waiting = match for_device {
                true => earlier.command.notify_submission(&held),
                false => earlier.command.notify_completion(&held),
            };
            if !waiting {
                passed.push(held.clone());
            }
        }
        *held.plan.lock() = Some(plan);
        ready.count_down(passed);
    }
}

/// Held commands whose turn has come. They are started in a loop, because a chain of them can be very long.
#[derive(Default)]
pub(super) struct Ready(VecDeque<Arc<Held>>);

impl Ready {
    pub(super) fn count_down(&mut self, waiting: Vec<Arc<Held>>) {
        self.0.extend(waiting.into_iter().filter(|held| held.remaining.fetch_sub(1, Ordering::AcqRel) == 1));
    }

    pub(super) fn release(mut self) {
        if self.0.is_empty() {
            return;
        }
        as_background(|| {
            while let Some(held) = self.0.pop_front() {
                let plan = held.plan.lock().take();
                plan.into_iter().for_each(|plan| self.start(plan));
            }
        });
    }

    fn start(&mut self, plan: Plan) {
        let Plan { mut completer, mut work, after, failure } = plan;
        let scheduler = completer.scheduler.clone();
        let failure = failure.or_else(|| failed_input(&after).cloned().map(Outcome::Abandoned));
        let failure = match (&mut work, failure) {
            (Work::Device { lane, operation, payload }, None) => {
                let ticket = completer.id.map_or(Ticket::default(), |(_, ticket)| ticket);
                let submission = Submission { operation, payload, ticket, held: Some(&completer.command) };
                match scheduler.enqueue(lane, submission, &after) {
                    Ok((command, number)) => {
                        command.set_place(Place { lane: lane.clone(), number }, self);
                        drop(work);
                        completer.leave();
                        // Whoever waits for room has to urge this lane now.
                        return scheduler.ledger.budget.wake_waiters();
                    }
                    Err(error) => Some(Outcome::Failed(scheduler.ledger.fail(error))),
                }
            }
            (_, failure) => failure,
        };
        match (work, failure) {
            (Work::Host(job), None) => job(completer),
            (Work::Join, outcome) => completer.conclude(outcome.unwrap_or(Outcome::Succeeded), self),
            (unrun, failure) => {
                let _ = catch(|| drop(unrun));
                Held::wait(Plan { completer, work: Work::Join, after, failure }, self);
            }
        }
    }
}
