//! Notices a program that is stuck on a command which nobody flushed.
//!
//! Another thread may yet flush it, so a stall is certain only when no thread can. Short of that it is sent as
//! a suspicion, which explains the run if the program's own alarm or the time limit ends it.
#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use clinch_model::{Finding, Rule, Severity, Site};

use super::blocked;
use super::engine::{State, state};
use super::limits::{CERTAIN_AFTER, LIKELY_AFTER, STALL_PERIOD, SUSPECT_AFTER, WORK_BETWEEN_POLLS};
use super::order::Id;
use crate::channel;
use crate::channel::Provisional;
use crate::os::activity::{Activity, Thread};

#[derive(Clone, Copy, PartialEq)]
enum WaitKind {
    Blocked,
    Polling { thread: Thread, polls: u64 },
    Callback,
}

struct Stall {
    unflushed: Id,
    kind: WaitKind,
    sites: Vec<Site>,
}

struct Suspicion {
    unflushed: Id,
    kind: WaitKind,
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
    fn idle_poller(&mut self, kind: WaitKind) -> Option<Thread> {
        let before = std::mem::replace(&mut self.kind, kind);
        let WaitKind::Polling { thread, polls } = kind else { return None };
        let used = thread.processor_time()?;
        let (first_polls, first_used) = *self.first_polls.get_or_insert((polls, used));
        let allowed = WORK_BETWEEN_POLLS.mul_f64(polls.saturating_sub(first_polls) as f64);
        (before != kind && used.saturating_sub(first_used) <= allowed).then_some(thread)
    }
}

pub struct StallDetector {
    looked_at: Instant,
    suspicion: Option<Suspicion>,
}

impl StallDetector {
    pub fn new() -> StallDetector {
        StallDetector { looked_at: Instant::now(), suspicion: None }
    }

    pub fn look(&mut self) {
        let guard = state();
        if self.looked_at.elapsed() < STALL_PERIOD && !guard.commands.is_empty() {
            return;
        }
        let now = Instant::now();
        let stall = find(&guard);
        let moving = guard.is_busy()
            || !guard.detached.is_empty()
            || guard.active_at.max(guard.moved_at) > self.looked_at;
        let mut waiters: Vec<Thread> = guard.waiters.keys().copied().collect();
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
            kind: stall.kind,
            since: now,
            still_since: now,
            parked_since: now,
            activity: Activity::Working,
            first_polls: None,
            sent: None,
            certain: false,
        });
        waiters.extend(suspicion.idle_poller(stall.kind));
        let activity = if moving { Activity::Working } else { most_active(&waiters) };
        // An idle thread is now and then caught awake.
        let previous = std::mem::replace(&mut suspicion.activity, activity);
        if moving || activity.min(previous) > Activity::Idle {
            suspicion.still_since = now;
        }
        if activity > Activity::Parked || stall.kind != WaitKind::Blocked {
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
    let stall = |kind, site: Option<&Site>, targets: &[Id]| {
        let unflushed = state.order.unflushed_need(targets)?;
        let enqueued = state.commands[&unflushed].site.clone().labelled("enqueued here, and never flushed");
        let stuck = site.map(|site| site.clone().labelled("stuck here"));
        Some(Stall { unflushed, kind, sites: [enqueued].into_iter().chain(stuck).collect() })
    };
    let blocked =
        state.waiters.values().filter_map(|wait| stall(WaitKind::Blocked, Some(&wait.site), &wait.targets));
    let polling = || {
        let (thread, wait) = state.polled.as_ref()?;
        let polls = state.commands.get(wait.targets.first()?)?.polls;
        stall(WaitKind::Polling { thread: *thread, polls }, Some(&wait.site), &wait.targets)
    };
    let listening = || {
        let awaited = state.listened.iter().copied().filter(|id| !state.commands[id].callbacks.is_empty());
        stall(WaitKind::Callback, None, &awaited.collect::<Vec<_>>())
    };
    blocked.min_by_key(|stall| stall.unflushed).or_else(polling).or_else(listening)
}

/// The most that any thread, other than the layer's own and those that wait here, is doing.
fn most_active(waiters: &[Thread]) -> Activity {
    let Some(threads) = Thread::all() else { return Activity::Working };
    let is_ours = |thread| thread == Thread::current() || blocked::is_own(thread);
    let others = threads.into_iter().filter(|thread| !is_ours(*thread) && !waiters.contains(thread));
    others.map(Thread::activity).max().unwrap_or(Activity::Parked)
}

fn finding(stall: Stall) -> Finding {
    let message = match stall.kind {
        WaitKind::Blocked => "the program waits for work that depends on a command which was never flushed",
        WaitKind::Polling { .. } => "the program polls for a command that was never flushed",
        WaitKind::Callback => "a callback waits for a command that was never flushed",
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
