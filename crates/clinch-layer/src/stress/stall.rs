//! Notices a program that is stuck on a command which nobody flushed.
//!
//! Another thread may yet flush it, so a stall is certain only when no thread can. Short of that it is sent as
//! a suspicion, which explains the run if the program's own alarm or the time limit ends it.
#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use clinch_model::{Finding, Rule, Severity, Site};

use super::blocked;
use super::engine::{State, state};
use super::order::Id;
use super::threads::{Activity, Thread};
use crate::channel::{self, Provisional};

const INTERVAL: Duration = Duration::from_millis(100);
const SUSPECT_AFTER: Duration = Duration::from_secs(1);
/// For a blocking call, when every other thread is parked.
const CERTAIN_AFTER: Duration = Duration::from_millis(500);
/// For polls and callbacks, and when some threads only doze.
const LIKELY_AFTER: Duration = Duration::from_secs(4);
/// A thread that computes for longer than this between polls has other work, and may finish it.
const WORK_BETWEEN_POLLS: Duration = Duration::from_micros(300);

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Blocked,
    Polling { thread: Thread, polls: u64 },
    Callback,
}

struct Stall {
    unflushed: Id,
    manner: Manner,
    sites: Vec<Site>,
}

struct Suspicion {
    unflushed: Id,
    manner: Manner,
    since: Instant,
    /// Since when no thread has shown signs of life.
    still_since: Instant,
    /// Since when every thread has been parked.
    parked_since: Instant,
    activity: Activity,
    /// The count of polls at first, and the processor time that their thread had used by then.
    first_polls: Option<(u64, Duration)>,
    sent: Option<Provisional>,
    certain: bool,
}

impl Suspicion {
    /// The thread that polls, if it goes on doing so and does little else.
    fn idle_poller(&mut self, manner: Manner) -> Option<Thread> {
        let before = std::mem::replace(&mut self.manner, manner);
        let Manner::Polling { thread, polls } = manner else { return None };
        let used = thread.processor_time()?;
        let (first_polls, first_used) = *self.first_polls.get_or_insert((polls, used));
        let allowed = WORK_BETWEEN_POLLS.mul_f64(polls.saturating_sub(first_polls) as f64);
        (before != manner && used.saturating_sub(first_used) <= allowed).then_some(thread)
    }
}

pub struct Watch {
    looked_at: Instant,
    suspicion: Option<Suspicion>,
}

impl Watch {
    pub fn new() -> Watch {
        Watch { looked_at: Instant::now(), suspicion: None }
    }

    pub fn look(&mut self) {
        let guard = state();
        if self.looked_at.elapsed() < INTERVAL && !guard.commands.is_empty() {
            return;
        }
        let now = Instant::now();
        let stall = find(&guard);
        let moving = guard.is_busy()
            || !guard.loose.is_empty()
            || guard.active_at.max(guard.moved_at) > self.looked_at;
        let mut waiters: Vec<Thread> = guard.wishes.keys().copied().collect();
        drop(guard);
        self.looked_at = now;

        let over =
            self.suspicion.take_if(|old| stall.as_ref().is_none_or(|new| new.unflushed != old.unflushed));
        if let Some(sent) = over.and_then(|over| over.sent) {
            sent.withdraw();
        }
        let Some(stall) = stall else { return };
        let suspicion = self.suspicion.get_or_insert(Suspicion {
            unflushed: stall.unflushed,
            manner: stall.manner,
            since: now,
            still_since: now,
            parked_since: now,
            activity: Activity::Working,
            first_polls: None,
            sent: None,
            certain: false,
        });
        waiters.extend(suspicion.idle_poller(stall.manner));
        let activity = if moving { Activity::Working } else { liveliest(&waiters) };
        // A thread that only dozes is now and then caught awake.
        let previous = std::mem::replace(&mut suspicion.activity, activity);
        if moving || activity.min(previous) > Activity::Dozing {
            suspicion.still_since = now;
        }
        if activity > Activity::Parked || stall.manner != Manner::Blocked {
            suspicion.parked_since = now;
        }
        let stuck =
            now - suspicion.parked_since >= CERTAIN_AFTER || now - suspicion.still_since >= LIKELY_AFTER;
        if stuck && !std::mem::replace(&mut suspicion.certain, true) {
            channel::report(finding(stall));
        } else if suspicion.sent.is_none() && now - suspicion.since >= SUSPECT_AFTER {
            suspicion.sent = Some(Provisional::report(finding(stall)));
        }
    }
}

fn find(state: &State) -> Option<Stall> {
    let stall = |manner, site: Option<&Site>, targets: &[Id]| {
        let unflushed = state.order.unflushed_need(targets)?;
        let enqueued = state.commands[&unflushed].site.clone().labelled("enqueued here, and never flushed");
        let stuck = site.map(|site| site.clone().labelled("stuck here"));
        Some(Stall { unflushed, manner, sites: [enqueued].into_iter().chain(stuck).collect() })
    };
    let blocked =
        state.wishes.values().filter_map(|wish| stall(Manner::Blocked, Some(&wish.site), &wish.targets));
    let polling = || {
        let (thread, wish) = state.polled.as_ref()?;
        let polls = state.commands.get(wish.targets.first()?)?.polls;
        stall(Manner::Polling { thread: *thread, polls }, Some(&wish.site), &wish.targets)
    };
    let listening = || {
        let awaited = state.listened.iter().copied().filter(|id| !state.commands[id].callbacks.is_empty());
        stall(Manner::Callback, None, &awaited.collect::<Vec<_>>())
    };
    blocked.min_by_key(|stall| stall.unflushed).or_else(polling).or_else(listening)
}

/// The most that any thread, other than the layer's own and those that wait here, is doing.
fn liveliest(waiters: &[Thread]) -> Activity {
    let Some(threads) = Thread::all() else { return Activity::Working };
    let is_ours = |thread| thread == Thread::current() || blocked::is_own(thread);
    let others = threads.into_iter().filter(|thread| !is_ours(*thread) && !waiters.contains(thread));
    others.map(Thread::activity).max().unwrap_or(Activity::Parked)
}

fn finding(stall: Stall) -> Finding {
    let message = match stall.manner {
        Manner::Blocked => "the program waits for work that depends on a command which was never flushed",
        Manner::Polling { .. } => "the program polls for a command that was never flushed",
        Manner::Callback => "a callback waits for a command that was never flushed",
    };
    let finding = Finding {
        stalled: true,
        sites: stall.sites,
        ..Finding::new(Rule::MissingFlush, Severity::Error, message)
    };
    finding
        .why("a driver need not start a command until its own queue is flushed")
        .fix("call clFlush on that command's queue after enqueueing it")
}
