//! Runs the plan: opens gates in the chosen order, one queue at a time, and retires what has finished.
//!
//! No thread ever blocks in the driver here. Whichever thread is waiting does the work, in [`pump`], and sleeps
//! on a bell between steps. Nothing of the driver's is called, or dropped, under the lock.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::mem::take;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use clinch_model::Site;
use clinch_sys::*;

use super::callbacks::{self, Callback};
use super::dice::{self, Dice};
use super::driver::{Event, Gate};
use super::loans::{self, Loan};
use super::order::{Id, Order};
use super::queues::Lane;
use super::threads::Thread;
use super::veil::Lift;
use super::{lock, sanitizer};

/// Work on host memory that belongs to a command.
pub type Hook = Box<dyn FnOnce() + Send>;

/// A command that the driver has accepted and that is not retired yet.
pub struct Command {
    pub site: Site,
    pub event: Arc<Event>,
    pub lane: Lane,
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
pub struct Wish {
    pub site: Site,
    pub targets: Vec<Id>,
}

/// What the thread that runs the plan is doing.
#[derive(Clone, Copy, PartialEq)]
enum Pump {
    /// There is no such thread.
    Free,
    Working,
    /// It releases what finished commands held. The driver may block there, so another thread can take over.
    Releasing,
}

/// Something that a finished command held.
type Leftover = Box<dyn Send>;

pub struct State {
    pub order: Order,
    dice: Dice,
    pub commands: BTreeMap<Id, Command>,
    pub by_event: HashMap<usize, Id>,
    /// Unfinished events of no known command, user events mostly, each with the commands that wait for it.
    pub outside: HashMap<usize, (Arc<Event>, Vec<Id>)>,
    /// Commands whose end the program may await by a callback, with no further call.
    pub listened: BTreeSet<Id>,
    /// Planned commands that have not started.
    plan: VecDeque<Id>,
    /// Started commands of one lane. Nothing else starts until they finish.
    pub running: VecDeque<Id>,
    /// Started commands that nothing else is held up for.
    pub loose: BTreeSet<Id>,
    /// Callbacks that are due once the plan has run out.
    pub due: Vec<Callback>,
    pump: Pump,
    /// Counts the times that a thread has taken the pump.
    pump_turn: u64,
    /// What finished commands held, when it was not safe to release it.
    postponed: Vec<Leftover>,
    /// Changes when a command that could not be planned may have become plannable.
    pub epoch: u64,
    /// When the host last enqueued, flushed or came back from a wait.
    pub active_at: Instant,
    /// When a command last started or finished.
    pub moved_at: Instant,
    /// The last two threads to enqueue, latest first, with the time.
    pub feeders: [Option<(Thread, Instant)>; 2],
    pub wishes: HashMap<Thread, Wish>,
    /// The latest poll of a command that could not be planned.
    pub polled: Option<(Thread, Wish)>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    Mutex::new(State {
        order: Order::default(),
        dice: Dice::new(0),
        commands: BTreeMap::new(),
        by_event: HashMap::new(),
        outside: HashMap::new(),
        listened: BTreeSet::new(),
        plan: VecDeque::new(),
        running: VecDeque::new(),
        loose: BTreeSet::new(),
        due: Vec::new(),
        pump: Pump::Free,
        pump_turn: 0,
        postponed: Vec::new(),
        epoch: 0,
        active_at: Instant::now(),
        moved_at: Instant::now(),
        feeders: [None; 2],
        wishes: HashMap::new(),
        polled: None,
    })
});

pub fn state() -> MutexGuard<'static, State> {
    lock(&STATE)
}

impl State {
    /// Fixes the place of all that `targets` need, as far as it may start. Tells whether anything was planned.
    pub fn plan(&mut self, targets: &[Id]) -> bool {
        let Dice { rng, thrown } = &mut self.dice;
        let planned = self.order.plan(targets, rng, |rng| dice::policy(rng, thrown));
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
        self.pump != Pump::Free || !self.running.is_empty() || self.next_in_plan().is_some()
    }

    /// Whether the thread that runs the plan is inside the driver's releases.
    pub fn is_releasing(&self) -> bool {
        self.pump == Pump::Releasing
    }

    /// This is the first entry, except where a loose command holds some up.
    fn next_in_plan(&self) -> Option<usize> {
        self.plan.iter().position(|&id| self.order.needs(id).next().is_none())
    }

    /// Takes the next command off the plan, with those after it that its lane keeps in order anyway.
    fn next_batch(&mut self) -> Vec<Id> {
        let Some(at) = self.next_in_plan() else { return Vec::new() };
        let mut batch: Vec<Id> = self.plan.remove(at).into_iter().collect();
        while let (Some(last), Some(&id)) = (batch.last(), self.plan.get(at)) {
            let (previous, next) = (&self.commands[last], &self.commands[&id]);
            let follows = previous.lane.precedes(&next.lane) && id > *last;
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
        let lift = Lift::new().map(Arc::new);
        for id in ids {
            let Some(command) = self.commands.get_mut(id) else { continue };
            start.loans.extend(command.loans.iter().map(Loan::key));
            command.keeps.extend(lift.clone().map(|lift| lift as _));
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
        last.on_completion(ring_for_driver);
        // Last gate first, so that the driver wakes once.
        self.gates.into_iter().rev().for_each(drop);
    }
}

/// Starts `ids` outside the plan, and leaves their order to the driver, which knows their wait lists too.
pub fn let_loose(ids: &[Id]) {
    let start = {
        let mut state = state();
        let ids: BTreeSet<Id> = ids
            .iter()
            .copied()
            .filter(|id| state.commands.contains_key(id) && !state.running.contains(id))
            .collect();
        state.plan.retain(|id| !ids.contains(id));
        ids.iter().for_each(|&id| state.order.withdraw(id));
        state.loose.extend(&ids);
        state.epoch += 1;
        state.start(&Vec::from_iter(ids))
    };
    start.run();
}

/// Does all that can be done without waiting.
pub fn pump() {
    let guard = state();
    if guard.pump == Pump::Free {
        pump_with(guard, release_now);
    }
}

/// [`pump`] for when a thread is blocked in the driver. It takes over from one that is blocked in a release, and
/// makes no release itself.
pub fn pump_beside_blocked_thread() {
    let guard = state();
    if guard.pump != Pump::Working {
        pump_with(guard, |leftover| {
            state().postponed.push(leftover);
            Some(())
        });
    }
}

/// Gives `None` if another thread has taken the pump meanwhile.
type Release = fn(Leftover) -> Option<()>;

fn release_now(leftover: Leftover) -> Option<()> {
    let mut guard = state();
    let (turn, postponed) = (guard.pump_turn, take(&mut guard.postponed));
    guard.pump = Pump::Releasing;
    drop(guard);
    drop((postponed, leftover));
    let mut guard = state();
    (guard.pump_turn == turn).then(|| guard.pump = Pump::Working)
}

fn pump_with(mut guard: MutexGuard<'static, State>, release: Release) {
    if !guard.is_busy() && guard.loose.is_empty() && guard.postponed.is_empty() {
        return;
    }
    guard.pump = Pump::Working;
    guard.pump_turn += 1;
    let mut retired = false;
    loop {
        let rung = BELL.rung();
        let running = guard.events(guard.running.iter().copied());
        let loose = guard.events(guard.loose.iter().copied());
        let any_postponed = !guard.postponed.is_empty();
        drop(guard);

        let with_status = |(id, event): (Id, Arc<Event>)| (id, event.status(), event);
        let mut finished: Vec<_> = running
            .into_iter()
            .map(with_status)
            .take_while(|(_, status, _)| *status <= CL_COMPLETE)
            .collect();
        finished.extend(loose.into_iter().map(with_status).filter(|(_, status, _)| *status <= CL_COMPLETE));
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
        // A thread that the bell woke meanwhile found the pump taken, and is asleep again.
        if BELL.rung() == rung {
            break;
        }
    }
    guard.pump = Pump::Free;
    drop(guard);
    if retired {
        BELL.ring();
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
    let doomed = if failed.is_empty() { failed } else { guard.order.downstream(&failed) };
    let mut gone = Vec::new();
    for (id, status, event) in &finished {
        let Some(mut command) = guard.commands.remove(id) else { continue };
        guard.order.remove(*id);
        guard.by_event.remove(&event.handle());
        guard.listened.remove(id);
        if !guard.loose.remove(id) {
            guard.running.pop_front();
        }
        guard.due.extend(command.callbacks.drain(..).map(|callback| callback.after(*status)));
        gone.push(command);
    }
    guard.moved_at = Instant::now();
    drop(guard);
    if !doomed.is_empty() {
        let_loose(&doomed);
    }
    release(Box::new((gone, finished)))
}

/// Wakes the threads that wait for commands.
pub struct Bell {
    /// How often it has rung, and how many threads sleep.
    counts: Mutex<(u64, usize)>,
    sleepers: Condvar,
}

pub static BELL: Bell = Bell { counts: Mutex::new((0, 0)), sleepers: Condvar::new() };

impl Bell {
    pub fn rung(&self) -> u64 {
        lock(&self.counts).0
    }

    pub fn ring(&self) {
        let mut counts = lock(&self.counts);
        counts.0 += 1;
        let heard = counts.1 > 0;
        drop(counts);
        if heard {
            self.sleepers.notify_all();
        }
    }

    /// Sleeps unless it has rung since `rung`. The limit covers drivers that give no callback on a failure.
    pub fn sleep(&self, rung: u64, limit: Duration) {
        let mut counts = lock(&self.counts);
        counts.1 += 1;
        let woken = self.sleepers.wait_timeout_while(counts, limit, |counts| counts.0 == rung);
        woken.unwrap_or_else(|poisoned| poisoned.into_inner()).0.1 -= 1;
    }
}

extern "system" fn ring_for_driver(_: cl_event, _: cl_int, _: *mut c_void) {
    BELL.ring();
}
