//! The thread that keeps the driver's promises when the program makes no call: flushed commands run in the end.
//! It also steps in when the real driver will not follow the plan.
#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use clinch_sys::*;

use super::engine::{WAKEUP, advance, state};
use super::limits::{
    HELD_BY_DRIVER, LONG_QUIET, LONGEST_ROUND, QUIET, QUIET_FOR_CALLBACKS, ROUND, RUNNING_FACTOR,
    SHORTEST_PATIENCE, SLOW_COMMAND, TICK,
};
use super::order::Id;
use super::stall::StallDetector;
use super::{blocked, choices, exiting, waits};

static THREAD: OnceLock<std::thread::Thread> = OnceLock::new();
static PARKED: AtomicBool = AtomicBool::new(false);

/// Makes sure that it is ticking. To be called after each enqueue.
pub fn wake() {
    static START: Once = Once::new();
    START.call_once(|| {
        super::spawn("clinch-stress", || Background::new().run());
        exiting::prepare();
    });
    if PARKED.load(SeqCst) {
        interrupt();
    }
}

/// Has it look again now.
pub fn interrupt() {
    THREAD.get().inspect(|thread| thread.unpark());
}

struct Background {
    /// For how long the host must be quiet before flushed commands run.
    quiet: Duration,
    callback_patience: Duration,
    driver_patience: Duration,
    /// The commands that were flushed when this round began.
    overdue: Vec<Id>,
    round_began: Instant,
    idle_in_round: Duration,
    ticked_at: Instant,
    stalls: StallDetector,
}

impl Background {
    fn new() -> Background {
        Background {
            quiet: if choices::starts_busy() { LONG_QUIET } else { QUIET },
            callback_patience: QUIET_FOR_CALLBACKS,
            driver_patience: HELD_BY_DRIVER,
            overdue: Vec::new(),
            round_began: Instant::now(),
            idle_in_round: Duration::ZERO,
            ticked_at: Instant::now(),
            stalls: StallDetector::new(),
        }
    }

    fn run(mut self) {
        THREAD.get_or_init(std::thread::current);
        loop {
            let seen = WAKEUP.count();
            if exiting::is_under_way() {
                std::thread::sleep(TICK);
                continue;
            }
            advance();
            self.rescue();
            if self.ticked_at.elapsed() >= TICK {
                self.tick();
            }
            if state().is_busy() {
                WAKEUP.sleep(seen, self.driver_patience.min(TICK));
            } else if let Some(pause) = self.serve_quiet_host() {
                self.rest(pause);
            }
        }
    }

    fn rest(&mut self, pause: Duration) {
        PARKED.store(state().active_at.elapsed() > ROUND, SeqCst);
        if PARKED.load(SeqCst) && state().commands.is_empty() {
            self.stalls.look();
            std::thread::park();
            self.ticked_at = Instant::now();
        } else {
            std::thread::park_timeout(pause);
        }
        PARKED.store(false, SeqCst);
    }

    /// Plans flushed commands if the host has gone quiet. Otherwise says when to look again.
    fn serve_quiet_host(&mut self) -> Option<Duration> {
        let building = blocked::is_building();
        let mut guard = state();
        if building {
            guard.active_at = Instant::now();
        }
        let listened = !guard.listened.is_empty();
        let patience = if listened { self.callback_patience } else { QUIET };
        let (active_at, enqueuer) = (guard.active_at, guard.enqueuers[0]);
        let quiet = active_at.max(guard.moved_at).elapsed();
        if quiet < patience || guard.order.unplanned().is_empty() {
            return Some(if quiet < patience { TICK.min(patience - quiet) } else { TICK });
        }
        drop(guard);
        let factor = if enqueuer.is_some_and(|(thread, _)| thread.is_running()) { RUNNING_FACTOR } else { 1 };
        let mut guard = state();
        if guard.active_at != active_at || quiet < patience * factor {
            return Some(TICK.min(patience));
        }
        let targets = Vec::from_iter(guard.listened.iter().copied());
        if guard.plan(&targets) {
            self.callback_patience = (patience / 2).max(SHORTEST_PATIENCE);
            return None;
        }
        if quiet < self.quiet.max(QUIET * factor) || !guard.plan_flushed() {
            return Some(TICK);
        }
        self.quiet = QUIET;
        None
    }

    fn tick(&mut self) {
        // A longer gap means that the whole process stood still.
        let passed = self.ticked_at.elapsed().min(2 * TICK);
        self.ticked_at = Instant::now();
        let outside: Vec<_> = state().outside.values().map(|(event, _)| event.clone()).collect();
        for event in outside.iter().filter(|event| event.status() <= CL_COMPLETE) {
            waits::resolve_outside(event.handle());
            WAKEUP.notify();
        }

        let building = blocked::is_building();
        let mut guard = state();
        if guard.moved_at.elapsed() > QUIET {
            guard.release_callbacks();
        }
        if !guard.is_busy() && !building {
            self.idle_in_round += passed;
        }
        if self.idle_in_round >= ROUND.max(self.quiet) || self.round_began.elapsed() >= LONGEST_ROUND {
            if guard.plan(&self.overdue) {
                self.quiet = QUIET;
            }
            guard.release_callbacks();
            self.overdue = guard.order.flushed_unplanned();
            (self.round_began, self.idle_in_round) = (Instant::now(), Duration::ZERO);
        }
        drop(guard);
        self.stalls.look();
    }

    /// A driver may order commands that the program did not, for instance by the buffers that they share.
    /// It does so in the order of their enqueues, so running the earlier ones always frees a command.
    fn rescue(&mut self) {
        let guard = state();
        let (moved_at, waited) = (guard.moved_at, guard.moved_at.elapsed());
        let first = guard.running.front().or(guard.detached.last());
        let Some(&id) = first.filter(|_| waited >= self.driver_patience) else { return };
        let event = guard.commands[&id].event.clone();
        drop(guard);
        let held = event.status() == CL_QUEUED;

        let mut guard = state();
        if guard.moved_at != moved_at || !held && waited < SLOW_COMMAND {
            return;
        }
        if guard.running.is_empty() {
            if held && waited >= RUNNING_FACTOR * self.driver_patience || waited >= 2 * SLOW_COMMAND {
                guard.plan_through(id);
            }
            return;
        }
        let running = std::mem::take(&mut guard.running);
        guard.detached.extend(running);
        let earlier: Vec<Id> =
            guard.order.flushed_unplanned().into_iter().filter(|&other| other < id).collect();
        guard.plan(&earlier);
        if held {
            self.driver_patience = (self.driver_patience / 2).max(SHORTEST_PATIENCE);
        }
        drop(guard);
        WAKEUP.notify();
    }
}
