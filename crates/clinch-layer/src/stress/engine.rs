//! Runs the plan: opens gates in the chosen order, one queue at a time, and retires what has finished.
//!
//! No thread ever blocks in the driver here. Whichever thread is waiting does the work, in [`advance`], and sleeps
//! between steps. Nothing of the driver's is called, or dropped, under the lock.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::mem::take;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use clinch_model::Site;
use clinch_sys::*;

use super::callbacks::Callback;
use super::choices::Choices;
use super::handles::{Event, Gate};
use super::hidden_svm::OpenSvm;
use super::loans::Loan;
use super::order::{Id, Order};
use super::queues::RealQueue;
use super::{callbacks, choices, loans, lock};
use crate::os::activity::Thread;
use crate::os::sanitizer;

/// Work on host memory that is done just before a command starts, or just after it ends.
pub type Hook = Box<dyn FnOnce() + Send>;

/// A command that the driver has accepted and that is not retired yet.
pub struct Command {
    pub site: Site,
    pub event: Arc<Event>,
    pub real_queue: RealQueue,
    /// `None` once it has started.
    pub gate: Option<Gate>,
    pub before: Option<Hook>,
    pub after: Option<Hook>,
    /// Whether it must start on its own, because it has hooks or runs the program's code.
    pub alone: bool,
    pub loans: Vec<Loan>,
    pub keeps: Vec<Arc<dyn Send + Sync>>,
    pub callbacks: Vec<Callback>,
    pub polls: u64,
}

/// A thread that cannot go on until some commands finish.
pub struct Wait {
    pub site: Site,
    pub targets: Vec<Id>,
}

/// What the thread that runs the plan is doing.
#[derive(Clone, Copy, PartialEq)]
enum Runner {
    /// There is no such thread.
    Free,
    Working,
    /// It releases what finished commands held. The driver may block there, so another thread can take over.
    Releasing,
}

/// Something that a finished command held.
type Held = Box<dyn Send>;

pub struct State {
    pub order: Order,
    choices: Choices,
    pub commands: BTreeMap<Id, Command>,
    pub by_event: HashMap<usize, Id>,
    /// Unfinished events of no known command, user events mostly, each with the commands that wait for it.
    pub outside: HashMap<usize, (Arc<Event>, Vec<Id>)>,
    /// Commands whose end the program may await by a callback, with no further call.
    pub listened: BTreeSet<Id>,
    /// Planned commands that have not started.
    plan: VecDeque<Id>,
    /// Started commands of one real queue. Nothing else starts until they finish.
    pub running: VecDeque<Id>,
    /// *Detached* commands: they have started, and the plan goes on without waiting for them.
    pub detached: BTreeSet<Id>,
    /// Callbacks that are due once the plan has run out.
    pub due: Vec<Callback>,
    runner: Runner,
    /// Counts the times that a thread has become the one that runs the plan.
    runner_number: u64,
    /// What finished commands held, when it was not safe to release it.
    postponed: Vec<Held>,
    /// Changes when a command that could not be planned may have become plannable.
    pub epoch: u64,
    /// When the host last enqueued, flushed or came back from a wait.
    pub active_at: Instant,
    /// When a command last started or finished.
    pub moved_at: Instant,
    /// The last two threads to enqueue, latest first, with the time.
    pub enqueuers: [Option<(Thread, Instant)>; 2],
    pub waiters: HashMap<Thread, Wait>,
    /// The latest poll of a command that could not be planned.
    pub polled: Option<(Thread, Wait)>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    Mutex::new(State {
        order: Order::default(),
        choices: Choices::new(0),
        commands: BTreeMap::new(),
        by_event: HashMap::new(),
        outside: HashMap::new(),
        listened: BTreeSet::new(),
        plan: VecDeque::new(),
        running: VecDeque::new(),
        detached: BTreeSet::new(),
        due: Vec::new(),
        runner: Runner::Free,
        runner_number: 0,
        postponed: Vec::new(),
        epoch: 0,
        active_at: Instant::now(),
        moved_at: Instant::now(),
        enqueuers: [None; 2],
        waiters: HashMap::new(),
        polled: None,
    })
});

pub fn state() -> MutexGuard<'static, State> {
    lock(&STATE)
}

impl State {
    /// Fixes the place of all that `targets` need, as far as it may start. Tells whether anything was planned.
    pub fn plan(&mut self, targets: &[Id]) -> bool {
        let Choices { rng, made } = &mut self.choices;
        let planned = self.order.plan(targets, rng, |rng| choices::policy(rng, made));
        self.plan.extend(&planned);
        !planned.is_empty()
    }

    pub fn plan_flushed(&mut self) -> bool {
        self.plan(&self.order.flushed_unplanned())
    }

    /// Plans every command up to `id`, flushed or not, as a driver may at any time.
    pub fn plan_through(&mut self, id: Id) -> bool {
        self.order.flush_all_to(id);
        self.epoch += 1;
        self.plan(&self.order.unplanned().range(..=id).copied().collect::<Vec<_>>())
    }

    pub fn plan_everything(&mut self) -> bool {
        self.commands.keys().next_back().copied().is_some_and(|last| self.plan_through(last))
    }

    pub fn flush(&mut self, queue: usize) {
        if self.order.flush(queue) {
            self.epoch += 1;
            self.active_at = Instant::now();
        }
    }

    /// Whether planned work is running or could start now.
    pub fn is_busy(&self) -> bool {
        self.runner != Runner::Free || !self.running.is_empty() || self.next_in_plan().is_some()
    }

    /// Whether the thread that runs the plan is inside the driver's releases.
    pub fn is_releasing(&self) -> bool {
        self.runner == Runner::Releasing
    }

    /// This is the first entry, except where a detached command holds some up.
    fn next_in_plan(&self) -> Option<usize> {
        self.plan.iter().position(|&id| self.order.needs(id).next().is_none())
    }

    /// Takes the next command off the plan, with those after it that its real queue keeps in order anyway.
    fn next_batch(&mut self) -> Vec<Id> {
        let Some(at) = self.next_in_plan() else { return Vec::new() };
        let mut batch: Vec<Id> = self.plan.remove(at).into_iter().collect();
        while let (Some(last), Some(&id)) = (batch.last(), self.plan.get(at)) {
            let (previous, next) = (&self.commands[last], &self.commands[&id]);
            let follows = previous.real_queue.precedes(&next.real_queue) && id > *last;
            let ready = self.order.needs(id).all(|need| batch.binary_search(&need).is_ok());
            if previous.alone || next.alone || !follows || !ready {
                break;
            }
            batch.extend(self.plan.remove(at));
        }
        batch
    }

    /// Collects what must be done, outside the lock, to start `ids`.
    fn start(&mut self, ids: &[Id]) -> Start {
        let mut start = Start::default();
        let open_svm = OpenSvm::new().map(Arc::new);
        for id in ids {
            let Some(command) = self.commands.get_mut(id) else { continue };
            start.loans.extend(command.loans.iter().map(Loan::key));
            command.keeps.extend(open_svm.clone().map(|open_svm| open_svm as _));
            start.hooks.extend(command.before.take());
            start.gates.extend(command.gate.take());
            start
                .callbacks
                .extend(command.callbacks.extract_if(.., |callback| callback.status != CL_COMPLETE));
            start.last = Some(command.event.clone());
        }
        self.moved_at = Instant::now();
        start
    }

    fn events(&self, ids: impl Iterator<Item = Id>) -> Vec<(Id, Arc<Event>)> {
        ids.map(|id| (id, self.commands[&id].event.clone())).collect()
    }

    /// Hands the callbacks that are due to their thread, in an order that the seed chooses.
    pub fn release_callbacks(&mut self) {
        if !self.due.is_empty() {
            callbacks::post(take(&mut self.due));
        }
    }
}

#[derive(Default)]
struct Start {
    hooks: Vec<Hook>,
    loans: Vec<loans::Key>,
    gates: Vec<Gate>,
    callbacks: Vec<Callback>,
    last: Option<Arc<Event>>,
}

impl Start {
    fn run(self) {
        let Some(last) = self.last else { return };
        callbacks::run_ahead(self.callbacks);
        self.loans.into_iter().for_each(loans::start);
        self.hooks.into_iter().for_each(|hook| hook());
        last.on_completion(wake_waiters);
        // Last gate first, so that the driver wakes once.
        self.gates.into_iter().rev().for_each(drop);
    }
}

/// Starts `ids` outside the plan, and leaves their order to the driver, which knows their wait lists too.
pub fn detach(ids: &[Id]) {
    let start = {
        let mut state = state();
        let ids: BTreeSet<Id> = ids
            .iter()
            .copied()
            .filter(|id| state.commands.contains_key(id) && !state.running.contains(id))
            .collect();
        state.plan.retain(|id| !ids.contains(id));
        ids.iter().for_each(|&id| state.order.withdraw(id));
        state.detached.extend(&ids);
        state.epoch += 1;
        state.start(&Vec::from_iter(ids))
    };
    start.run();
}

/// Does all that can be done without waiting.
pub fn advance() {
    let guard = state();
    if guard.runner == Runner::Free {
        advance_with(guard, release_now);
    }
}

/// [`advance`] for when a thread is blocked in the driver. It takes over from one that is blocked in a release, and
/// makes no release itself.
pub fn advance_beside_blocked_thread() {
    let guard = state();
    if guard.runner != Runner::Working {
        advance_with(guard, |held| {
            state().postponed.push(held);
            Some(())
        });
    }
}

/// Gives `None` if another thread has taken over meanwhile.
type Release = fn(Held) -> Option<()>;

fn release_now(held: Held) -> Option<()> {
    let mut guard = state();
    let (turn, postponed) = (guard.runner_number, take(&mut guard.postponed));
    guard.runner = Runner::Releasing;
    drop(guard);
    drop((postponed, held));
    let mut guard = state();
    (guard.runner_number == turn).then(|| guard.runner = Runner::Working)
}

fn advance_with(mut guard: MutexGuard<'static, State>, release: Release) {
    if !guard.is_busy() && guard.detached.is_empty() && guard.postponed.is_empty() {
        return;
    }
    guard.runner = Runner::Working;
    guard.runner_number += 1;
    let mut retired = false;
    loop {
        let seen = WAKEUP.count();
        let running = guard.events(guard.running.iter().copied());
        let detached = guard.events(guard.detached.iter().copied());
        let any_postponed = !guard.postponed.is_empty();
        drop(guard);

        let with_status = |(id, event): (Id, Arc<Event>)| (id, event.status(), event);
        let mut finished: Vec<_> = running
            .into_iter()
            .map(with_status)
            .take_while(|(_, status, _)| *status <= CL_COMPLETE)
            .collect();
        finished
            .extend(detached.into_iter().map(with_status).filter(|(_, status, _)| *status <= CL_COMPLETE));
        retired |= !finished.is_empty();
        if (any_postponed || !finished.is_empty()) && retire(finished, release).is_none() {
            return;
        }

        guard = state();
        if guard.running.is_empty() {
            let batch = guard.next_batch();
            if !batch.is_empty() {
                guard.running.extend(&batch);
                let start = guard.start(&batch);
                drop(guard);
                start.run();
                guard = state();
                continue;
            }
            guard.release_callbacks();
        }
        // A thread that was woken meanwhile found this one at work, and is asleep again.
        if WAKEUP.count() == seen {
            break;
        }
    }
    guard.runner = Runner::Free;
    drop(guard);
    if retired {
        WAKEUP.notify();
    }
}

fn retire(finished: Vec<(Id, cl_int, Arc<Event>)>, release: Release) -> Option<()> {
    // Hooks run and objects are let go before any thread can see the commands as finished.
    let mut guard = state();
    let (mut ends, mut held) = (Vec::new(), Vec::new());
    for (id, status, event) in &finished {
        let Some(command) = guard.commands.get_mut(id) else { continue };
        ends.push((*status, event, command.after.take()));
        held.push((take(&mut command.loans), take(&mut command.keeps)));
    }
    drop(guard);
    for (_, event, after) in ends.into_iter().filter(|(status, ..)| *status == CL_COMPLETE) {
        event.synchronise();
        after.into_iter().for_each(|hook| hook());
    }
    sanitizer::release();
    release(Box::new(held))?;

    let mut guard = state();
    let failed: Vec<Id> = finished.iter().filter(|(_, status, _)| *status < 0).map(|(id, ..)| *id).collect();
    let behind_failure = if failed.is_empty() { failed } else { guard.order.downstream(&failed) };
    let mut gone = Vec::new();
    for (id, status, event) in &finished {
        let Some(mut command) = guard.commands.remove(id) else { continue };
        guard.order.remove(*id);
        guard.by_event.remove(&event.handle());
        guard.listened.remove(id);
        if !guard.detached.remove(id) {
            guard.running.pop_front();
        }
        guard.due.extend(command.callbacks.drain(..).map(|callback| callback.after(*status)));
        gone.push(command);
    }
    guard.moved_at = Instant::now();
    drop(guard);
    if !behind_failure.is_empty() {
        detach(&behind_failure);
    }
    release(Box::new((gone, finished)))
}

/// Wakes the threads that wait for commands.
pub struct Wakeup {
    /// How often it has been notified, and how many threads sleep.
    counts: Mutex<(u64, usize)>,
    sleepers: Condvar,
}

pub static WAKEUP: Wakeup = Wakeup { counts: Mutex::new((0, 0)), sleepers: Condvar::new() };

impl Wakeup {
    pub fn count(&self) -> u64 {
        lock(&self.counts).0
    }

    pub fn notify(&self) {
        let mut counts = lock(&self.counts);
        counts.0 += 1;
        let heard = counts.1 > 0;
        drop(counts);
        if heard {
            self.sleepers.notify_all();
        }
    }

    /// Sleeps unless it has been notified since its count was `seen`. The limit covers drivers that give no callback on a failure.
    pub fn sleep(&self, seen: u64, limit: Duration) {
        let mut counts = lock(&self.counts);
        counts.1 += 1;
        let woken = self.sleepers.wait_timeout_while(counts, limit, |counts| counts.0 == seen);
        woken.unwrap_or_else(|poisoned| poisoned.into_inner()).0.1 -= 1;
    }
}

extern "system" fn wake_waiters(_: cl_event, _: cl_int, _: *mut c_void) {
    WAKEUP.notify();
}
