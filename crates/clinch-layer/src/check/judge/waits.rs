//! Waits, polls, flushes and user events: what the host learns, and when it may wait for ever.

use std::time::{Duration, Instant};

use clinch_model::flushes::Link;
use clinch_model::handles::Kind;
use clinch_model::order::{Gate, Gates, Point, Progress, QueueId, Stamp};
use clinch_model::{Finding, Origin, Rule, Severity};
use libc::pid_t;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::objects::Event;
use super::{Checker, Detail};
use crate::call;
use crate::channel::Provisional;
use crate::check::thread::{self, here};
use crate::check::watchdog;
use crate::os::threads;

/// One look at a status is harmless. This many, with no flush, are a loop that waits.
const POLLS_OF_A_LOOP: u32 = 4;
/// After this long a wait counts as a finding if the process dies in it.
const STALL: Duration = Duration::from_secs(1);
/// After this long the user is told of it.
const LONG_STALL: Duration = Duration::from_secs(10);

/// A wait that may never end.
struct Waiter {
    thread: pid_t,
    origin: Origin,
    gates: Gates,
    unflushed: Option<Link>,
    since: Instant,
    /// What has been said about it so far, and after how long.
    said: Option<(Provisional, Duration)>,
}

struct UserEvent {
    created: Origin,
    /// The first command that it held back.
    holds: Option<Origin>,
}

#[derive(Default)]
pub struct Waits {
    waiters: Vec<Waiter>,
    watchdog_runs: bool,
    unset: FxHashMap<Gate, UserEvent>,
    /// The callbacks that have yet to return, with what holds each back.
    callbacks: FxHashMap<u64, (Gates, Origin)>,
    /// Missing flushes that another thread may be about to make up for, with the thread that waited.
    excusable: Vec<(QueueId, u32, Finding)>,
    /// A poll loop that gets nowhere: since when, and what has been said about it.
    polling: Option<(Instant, Option<Provisional>)>,
}

/// What to tell a program that asked for the status of a command.
#[derive(PartialEq, Eq)]
pub enum Answer {
    Truth,
    /// That it is still queued, as a driver that waits for a flush would say.
    Queued,
}

/// What the watchdog learns from the checker.
pub enum Outlook {
    /// There is nothing left to watch.
    Clear,
    /// The driver may yet wake somebody.
    Open,
    /// Only a user event can wake these threads, or bring on any callback.
    Held(Vec<pid_t>),
}

impl Checker {
    pub fn flush(&mut self, queue: usize) {
        self.queue(queue).into_iter().for_each(|queue| self.flushed(queue.id));
    }

    pub(super) fn flushed(&mut self, id: QueueId) {
        self.flushes.flush(id);
        self.stop_polling();
        for (_, waiter, finding) in self.waits.excusable.extract_if(.., |it| it.0 == id).collect::<Vec<_>>() {
            if waiter == call::thread() {
                self.report(finding);
            }
        }
    }

    /// `clFinish` begins. Gives what it waits for.
    pub fn finish_begins(&mut self, queue: usize) -> Point {
        let id = self.queue(queue).map(|queue| queue.id);
        let point = id.map(|id| self.order.end_of(id)).unwrap_or_default();
        self.wait_begins(&point, id.as_slice());
        point
    }

    /// `clWaitForEvents` begins. Gives what it waits for.
    pub fn wait_for_events_begins(&mut self, events: &[usize]) -> Point {
        let (mut point, mut queues) = (Point::default(), SmallVec::<[QueueId; 4]>::new());
        for &address in events {
            self.passed(Kind::Event, address);
            if let Some((event, _)) = self.event(address) {
                point.join(&event.point);
                queues.extend(event.point.stamp().map(Stamp::queue));
            }
        }
        self.wait_begins(&point, &queues);
        point
    }

    /// The current call flushes these queues, and blocks until `point`.
    pub(super) fn wait_begins(&mut self, point: &Point, queues: &[QueueId]) {
        self.blocks();
        queues.iter().for_each(|&queue| self.flushed(queue));
        let unflushed = self.flushes.blocking(&self.order, point);
        if let Some(link) = unflushed {
            self.missing_flush(link.producer.0, unflushed_dependency(link, here(), Severity::Warning));
        }
        if unflushed.is_some() || self.order.is_held(point.gates()) {
            let (thread, gates) = (threads::own_id(), point.gates().clone());
            self.waits.waiters.push(Waiter {
                thread,
                origin: here(),
                gates,
                unflushed,
                since: Instant::now(),
                said: None,
            });
            self.waits.watchdog_runs = self.waits.watchdog_runs || watchdog::start();
        }
    }

    /// The current call has stopped blocking, at `reached` unless it was refused.
    pub fn wait_ends(&mut self, reached: Option<&Point>) {
        let own = self.waits.waiters.extract_if(.., |waiter| waiter.origin.number == call::number());
        own.filter_map(|waiter| waiter.said).for_each(|(said, _)| said.withdraw());
        reached.into_iter().for_each(|point| self.reach(point, Progress::Finished));
    }

    /// The host has learnt of `point`.
    pub fn reach(&mut self, point: &Point, progress: Progress) {
        if self.order_is_unknown {
            return self.assume_all_finished();
        }
        self.order.reach(point, progress);
        self.end_loans();
    }

    /// The current call is one that the callback of an event or a memory object may not make.
    pub fn blocks(&mut self) {
        let Some(callback) = thread::callback().filter(|callback| callback.must_not_block()) else { return };
        let finding = Finding::new(
            Rule::BlockingInCallback,
            Severity::Error,
            format!("a callback calls `{}`, which blocks", here().call),
        )
        .site(callback.registered.site("registered", "the callback is registered here"))
        .site(here().site("blocked", "this blocks inside it"))
        .why("a callback may run on the very thread that the driver needs to make progress")
        .fix("use the non-blocking form and flush, or hand the work to another thread");
        self.report(finding);
    }

    fn missing_flush(&mut self, unflushed: Stamp, finding: Finding) {
        if !threads::program_has_threads() || threads::of_program().is_some_and(|ids| ids.len() == 1) {
            self.report(finding);
        } else if self.waits.excusable.len() < 64 {
            self.waits.excusable.push((unflushed.queue(), call::thread(), finding));
        }
    }

    /// The program asked for an event's status, and the driver said `status`.
    pub fn polled(&mut self, address: usize, status: i32) -> Answer {
        let Some((event, enqueued)) = self.event(address) else { return Answer::Truth };
        let point = event.point.clone();
        let own = point.stamp().filter(|&stamp| self.flushes.is_unflushed(&self.order, stamp));
        let link = self.flushes.blocking(&self.order, &point);
        if let Some(unflushed) = own.or(link.map(|link| link.producer.0)).filter(|_| status >= 0) {
            let finding = |severity| match link.filter(|_| own.is_none()) {
                Some(link) => unflushed_dependency(link, here(), severity),
                None => unflushed_poll(enqueued, severity),
            };
            match self.count_idle_poll(address) {
                ..POLLS_OF_A_LOOP => return Answer::Queued,
                POLLS_OF_A_LOOP => self.missing_flush(unflushed, finding(Severity::Warning)),
                _ if status == clinch_sys::CL_QUEUED => self.polls_in_vain(|_| finding(Severity::Error)),
                _ => {}
            }
        } else if status > 0 && self.order.is_held(point.gates()) {
            self.polls_in_vain(|checker| checker.never_set(point.gates(), here(), Severity::Warning));
        }
        if status == clinch_sys::CL_RUNNING {
            self.reach(&point.predecessors(), Progress::Polled);
        } else if status <= 0 {
            self.stop_polling();
            // A command that failed has no result to make visible.
            self.reach(&point, if status == 0 { Progress::Polled } else { Progress::Finished });
        }
        Answer::Truth
    }

    /// The driver gave the program a time of this event's command.
    pub fn timed(&mut self, address: usize) {
        self.recovered(address, None);
        if let Some(point) = self.event(address).map(|(event, _)| event.point.clone()) {
            self.reach(&point, Progress::Polled);
        }
    }

    fn count_idle_poll(&mut self, address: usize) -> u32 {
        let Some(Detail::Event(event)) = self.handles.get_mut(Kind::Event, address).map(|it| &mut it.detail)
        else {
            return u32::MAX;
        };
        event.idle_polls = event.idle_polls.saturating_add(1);
        event.idle_polls
    }

    fn polls_in_vain(&mut self, finding: impl FnOnce(&Checker) -> Finding) {
        let (since, said) = self.waits.polling.take().unwrap_or_else(|| (Instant::now(), None));
        let said = said.or_else(|| (since.elapsed() > STALL).then(|| Provisional::report(finding(self))));
        self.waits.polling = Some((since, said));
    }

    pub(super) fn stop_polling(&mut self) {
        if let Some((_, Some(said))) = self.waits.polling.take() {
            said.withdraw();
        }
    }

    /// Notes a callback that will run once `event`, if any, is complete. Gives that point.
    pub fn callback_registered(&mut self, id: u64, event: Option<usize>) -> Point {
        let point = event
            .and_then(|event| self.event(event))
            .map(|(event, _)| event.point.clone())
            .unwrap_or_default();
        self.waits.callbacks.insert(id, (point.gates().clone(), here()));
        if self.order.is_held(point.gates()) {
            self.waits.watchdog_runs = self.waits.watchdog_runs || watchdog::start();
        }
        point
    }

    pub fn callback_is_over(&mut self, id: u64) {
        self.waits.callbacks.remove(&id);
    }

    pub fn user_event_created(&mut self, address: usize) {
        let (gate, point) = self.order.add_gate();
        self.waits.unset.insert(gate, UserEvent { created: here(), holds: None });
        self.created(Kind::Event, address, Detail::Event(Event { point, gate: Some(gate), idle_polls: 0 }));
    }

    /// A command has these events in its wait list.
    pub(super) fn gates_hold(&mut self, events: &[usize], origin: Origin) {
        for &address in events {
            if let Some(gate) = self.event(address).and_then(|(event, _)| event.gate) {
                self.waits.unset.entry(gate).and_modify(|unset| unset.holds = unset.holds.or(Some(origin)));
            }
        }
    }

    /// The driver refused the command that was enqueued here, so it waits for nothing.
    pub(super) fn never_held_back(&mut self, command: Origin) {
        self.waits
            .unset
            .values_mut()
            .for_each(|unset| unset.holds = unset.holds.filter(|&holds| holds != command));
        self.misuse.forget_refused(command);
    }

    /// The program is about to set a user event.
    pub fn user_event_set(&mut self, address: usize, fails: bool) {
        let Some(gate) = self.event(address).and_then(|(event, _)| event.gate) else { return };
        let held_some = self.waits.unset.remove(&gate).is_some_and(|unset| unset.holds.is_some());
        self.stop_polling();
        self.verify_before_opening(gate);
        // What a failure does to the commands behind it is up to the driver.
        if fails && held_some {
            self.waits.unset.values_mut().for_each(|unset| unset.holds = None);
            self.assume_all_finished();
        }
        self.order.open(gate);
        self.misuse.forget_unblocked(&self.order);
        for finding in self.suspects.opened(&self.order, gate) {
            self.report(finding);
        }
    }

    /// The program has released its last reference to a user event.
    pub(super) fn gate_released(&mut self, gate: Gate) {
        match self.waits.unset.get(&gate) {
            Some(&UserEvent { created, holds: Some(holds) }) => {
                let message = "a user event is released before it is set, while a command waits for it";
                let finding = Finding::new(Rule::Deadlock, Severity::Error, message)
                    .site(created.site("created", "the user event is made here"))
                    .site(holds.site("waits", "this command waits for it"))
                    .site(here().site("released", "after this nothing can set it"))
                    .fix("call `clSetUserEventStatus` before the last release");
                self.report(finding);
            }
            Some(_) if self.waits.waiters.is_empty() => {
                self.waits.unset.remove(&gate);
                self.order.open(gate);
            }
            _ => {}
        }
    }

    fn never_set(&self, gates: &Gates, waits: Origin, severity: Severity) -> Finding {
        let (message, why) = match severity {
            Severity::Error => (
                "the program waits for a user event that nothing will set",
                "every thread that could set it is blocked, and no callback is due",
            ),
            Severity::Warning => (
                "the program is waiting for a user event that is not set",
                "the wait had not ended, though some thread might still have set the event",
            ),
        };
        let mut finding = Finding::new(Rule::Deadlock, severity, message);
        let unset = self.waits.unset.iter().filter(|(gate, _)| gates.include(**gate)).map(|(_, unset)| unset);
        if let Some(unset) = unset.min_by_key(|unset| unset.created.number) {
            finding =
                finding.site(unset.created.site("created", "the user event is made here, and never set"));
            finding.sites.extend(
                unset.holds.filter(|it| *it != waits).map(|it| it.site("waits", "this command waits for it")),
            );
        }
        finding
            .site(waits.site("blocked", if waits.call == "clSetEventCallback" { "so this callback never runs" } else { "so this never returns" }))
            .why(why)
            .fix("call `clSetUserEventStatus` on every path, before anything waits for the commands behind the event")
    }

    /// Speaks of the waits that have stalled.
    pub fn review_waits(&mut self) -> Outlook {
        let mut waiters = std::mem::take(&mut self.waits.waiters);
        for waiter in &mut waiters {
            let stage = [LONG_STALL, STALL].into_iter().find(|&stage| waiter.since.elapsed() > stage);
            let Some(stage) = stage.filter(|&stage| waiter.said.as_ref().is_none_or(|said| said.1 < stage))
            else {
                continue;
            };
            let unflushed =
                waiter.unflushed.filter(|link| self.flushes.is_unflushed(&self.order, link.producer.0));
            let finding = match unflushed {
                _ if self.order.is_held(&waiter.gates) => Finding {
                    stalled: stage == LONG_STALL,
                    ..self.never_set(&waiter.gates, waiter.origin, Severity::Warning)
                },
                Some(link) => unflushed_dependency(link, waiter.origin, Severity::Error),
                None => continue,
            };
            waiter
                .said
                .replace((Provisional::report(finding), stage))
                .into_iter()
                .for_each(|said| said.0.withdraw());
        }
        self.waits.waiters = waiters;
        let holds_callback = self.waits.callbacks.values().any(|(gates, _)| self.order.is_held(gates));
        self.waits.watchdog_runs = holds_callback || !self.waits.waiters.is_empty();
        let help_may_come = self.waits.callbacks.values().any(|(gates, _)| !self.order.is_held(gates))
            || self.stores.values().any(|store| store.views == 0)
            || !self.wild.is_empty();
        let held = self.waits.waiters.iter().filter(|waiter| self.order.is_held(&waiter.gates));
        let held: Vec<_> = held.map(|waiter| waiter.thread).collect();
        match self.waits.watchdog_runs {
            false => Outlook::Clear,
            true if help_may_come || (held.is_empty() && !holds_callback) => Outlook::Open,
            true => Outlook::Held(held),
        }
    }

    /// No thread can go on.
    pub fn deadlocked(&mut self) {
        let mut waiters = std::mem::take(&mut self.waits.waiters);
        waiters.iter_mut().filter_map(|waiter| waiter.said.take()).for_each(|(said, _)| said.withdraw());
        waiters.retain(|waiter| self.order.is_held(&waiter.gates));
        let first_callback = self.waits.callbacks.values().min_by_key(|(_, registered)| registered.number);
        if let Some((gates, registered)) = first_callback.filter(|_| waiters.is_empty()) {
            self.report(Finding { stalled: true, ..self.never_set(gates, *registered, Severity::Error) });
        }
        for (index, waiter) in waiters.iter().enumerate() {
            // The last one ends the process.
            let stalled = index + 1 == waiters.len();
            self.report(Finding { stalled, ..self.never_set(&waiter.gates, waiter.origin, Severity::Error) });
        }
    }

    /// Reports the missing flushes that no other thread made up for.
    pub(super) fn report_unexcused(&mut self) {
        self.stop_polling();
        std::mem::take(&mut self.waits.excusable).into_iter().for_each(|(.., finding)| self.report(finding));
    }
}

fn unflushed_dependency(link: Link, waits: Origin, severity: Severity) -> Finding {
    let mut finding = Finding::new(
        Rule::MissingFlush,
        severity,
        "the host waits, across queues, for a command that was never flushed",
    )
    .site(link.producer.1.site("unflushed", "nothing flushes this command's queue"))
    .site(link.consumer.1.site("waits", "this command, on another queue, waits for it"))
    .why("a wait flushes only its own queue, and a driver need never start an unflushed command")
    .fix("call `clFlush` on the first queue before the wait");
    finding.sites.extend((waits != link.consumer.1).then(|| waits.site("blocked", "so this may never end")));
    finding
}

fn unflushed_poll(enqueued: Origin, severity: Severity) -> Finding {
    Finding::new(Rule::MissingFlush, severity, "the host polls a command that was never flushed")
        .site(enqueued.site("unflushed", "nothing flushes this command's queue"))
        .site(here().site("polled", "so this may never see it complete"))
        .why("`clGetEventInfo` does not flush, and a driver need never start an unflushed command")
        .fix("call `clFlush` on the queue before the loop")
}
