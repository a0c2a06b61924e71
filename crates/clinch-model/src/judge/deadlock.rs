//! The rule `deadlock`: the program waits for a user event that nothing will set.

use super::Judge;
use super::missing_flush::unflushed_dependency;
use super::objects::{Detail, Event};
use super::waits::Unset;
use crate::handles::Kind;
use crate::limits::{LONG_STALL, STALL};
use crate::order::{UserEvent, UserEvents};
use crate::{Finding, Origin, Record, Rule, Severity};

/// What the watchdog learns from the judge.
pub enum WaitState {
    /// There is nothing left to watch.
    Clear,
    /// The driver may yet wake somebody.
    Open,
    /// Only a user event can wake these threads, or bring on any callback.
    Held(Vec<i32>),
}

impl Judge {
    /// The current call has made a user event.
    pub fn user_event_created(&mut self, address: usize) {
        let (user_event, point) = self.order.add_user_event();
        self.waits.unset.insert(user_event, Unset { created: self.host.call(), holds: None });
        self.add_handle(
            Kind::Event,
            address,
            Detail::Event(Event { point, user_event: Some(user_event), idle_polls: 0 }),
        );
    }

    /// A command has these events in its wait list.
    pub(super) fn note_blocked_command(&mut self, events: &[usize], origin: Origin) {
        for &address in events {
            if let Some(user_event) = self.event(address).and_then(|(event, _)| event.user_event) {
                self.waits
                    .unset
                    .entry(user_event)
                    .and_modify(|unset| unset.holds = unset.holds.or(Some(origin)));
            }
        }
    }

    /// The driver refused the command that was enqueued here, so it waits for nothing.
    pub(super) fn forget_blocked_command(&mut self, command: Origin) {
        self.waits
            .unset
            .values_mut()
            .for_each(|unset| unset.holds = unset.holds.filter(|&holds| holds != command));
        self.failures.forget_refused(command);
    }

    /// The program is about to set a user event.
    pub fn user_event_set(&mut self, address: usize, fails: bool) {
        let Some(user_event) = self.event(address).and_then(|(event, _)| event.user_event) else { return };
        let held_some = self.waits.unset.remove(&user_event).is_some_and(|unset| unset.holds.is_some());
        self.stop_polling();
        self.verify_before_setting(user_event);
        // What a failure does to the commands behind it is up to the driver.
        if fails && held_some {
            self.waits.unset.values_mut().for_each(|unset| unset.holds = None);
            self.assume_all_finished();
        }
        self.order.set(user_event);
        self.failures.forget_unblocked(&self.order);
        for finding in self.undecided.after_set(&self.order, user_event) {
            self.report(finding);
        }
    }

    /// The program has released its last reference to a user event.
    pub(super) fn user_event_released(&mut self, user_event: UserEvent) {
        match self.waits.unset.get(&user_event) {
            Some(&Unset { created, holds: Some(holds) }) => {
                let message = "a user event is released before it is set, while a command waits for it";
                let finding = Finding::new(Rule::Deadlock, Severity::Error, message)
                    .site(created.site("created", "the user event is made here"))
                    .site(holds.site("waits", "this command waits for it"))
                    .site(self.host.call().site("released", "after this nothing can set it"))
                    .fix("call `clSetUserEventStatus` before the last release");
                self.report(finding);
            }
            Some(_) if self.waits.waiters.is_empty() => {
                self.waits.unset.remove(&user_event);
                self.order.set(user_event);
            }
            _ => {}
        }
    }

    pub(super) fn never_set(&self, blockers: &UserEvents, waits: Origin, severity: Severity) -> Finding {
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
        let unset = self
            .waits
            .unset
            .iter()
            .filter(|(user_event, _)| blockers.include(**user_event))
            .map(|(_, unset)| unset);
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

    /// Reports the waits that have stalled, provisionally, and says whether anything could still end them.
    pub fn review_waits(&mut self) -> WaitState {
        let mut waiters = std::mem::take(&mut self.waits.waiters);
        for waiter in &mut waiters {
            let stage = [LONG_STALL, STALL].into_iter().find(|&stage| self.host.age() - waiter.since > stage);
            let Some(stage) = stage.filter(|&stage| waiter.said.as_ref().is_none_or(|said| said.1 < stage))
            else {
                continue;
            };
            let unflushed =
                waiter.unflushed.filter(|link| self.flushes.is_unflushed(&self.order, link.producer.0));
            let finding = match unflushed {
                _ if self.order.is_blocked(&waiter.blockers) => Finding {
                    stalled: stage == LONG_STALL,
                    ..self.never_set(&waiter.blockers, waiter.origin, Severity::Warning)
                },
                Some(link) => unflushed_dependency(link, waiter.origin, Severity::Error),
                None => continue,
            };
            waiter
                .said
                .replace((self.host.send_provisional(finding), stage))
                .into_iter()
                .for_each(|(id, _)| self.host.send(Record::Withdrawn { id }));
        }
        self.waits.waiters = waiters;
        let awaited = || self.callbacks.values().filter_map(|callback| callback.awaited_behind.as_ref());
        let holds_callback = awaited().any(|blockers| self.order.is_blocked(blockers));
        self.waits.watchdog_runs = holds_callback || !self.waits.waiters.is_empty();
        let help_may_come = awaited().any(|blockers| !self.order.is_blocked(blockers))
            || self.allocations.values().any(|allocation| allocation.views == 0)
            || !self.opaque.is_empty();
        let held = self.waits.waiters.iter().filter(|waiter| self.order.is_blocked(&waiter.blockers));
        let held: Vec<_> = held.map(|waiter| waiter.thread).collect();
        match self.waits.watchdog_runs {
            false => WaitState::Clear,
            true if help_may_come || (held.is_empty() && !holds_callback) => WaitState::Open,
            true => WaitState::Held(held),
        }
    }

    /// No thread can go on.
    pub fn deadlocked(&mut self) {
        let mut waiters = std::mem::take(&mut self.waits.waiters);
        waiters
            .iter_mut()
            .filter_map(|waiter| waiter.said.take())
            .for_each(|(id, _)| self.host.send(Record::Withdrawn { id }));
        waiters.retain(|waiter| self.order.is_blocked(&waiter.blockers));
        let awaited =
            self.callbacks.values().filter_map(|it| Some((it.awaited_behind.as_ref()?, &it.origin)));
        let first_callback = awaited.min_by_key(|(_, registered)| registered.number);
        if let Some((blockers, registered)) = first_callback.filter(|_| waiters.is_empty()) {
            self.report(Finding { stalled: true, ..self.never_set(blockers, *registered, Severity::Error) });
        }
        for (index, waiter) in waiters.iter().enumerate() {
            // The last one ends the process.
            let stalled = index + 1 == waiters.len();
            self.report(Finding {
                stalled,
                ..self.never_set(&waiter.blockers, waiter.origin, Severity::Error)
            });
        }
    }
}
