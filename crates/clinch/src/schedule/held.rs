//! Commands that wait on the host, and starting them when their turn has come.

use super::{
    Caller, Command, Dependencies, Scheduler, Ticket, Work, catch, command::Outcome, lane::Submission,
    ledger::Failure, scheduler::failed_input,
};
use crate::{
    Error, Result,
    driver::process,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};
use std::{collections::VecDeque, sync::Arc};

/// The duty to complete a command that is not in a lane. Dropping it fails the command.
pub(crate) struct Completer {
    scheduler: Arc<Scheduler>,
    pub(crate) command: Arc<Command>,
    /// Its key among the scheduler's held commands, unless it is a gate.
    id: Option<(u64, Ticket)>,
    open: bool,
}

impl Completer {
    pub(super) fn new(scheduler: &Arc<Scheduler>, command: Arc<Command>, id: Option<(u64, Ticket)>) -> Self {
        Self { scheduler: scheduler.clone(), command, id, open: true }
    }

    /// Starts `work` once the commands in `after` allow it.
    pub(super) fn start_after(self, work: Work, after: Dependencies) {
        let mut ready = Ready::default();
        let until = if matches!(work, Work::Device { .. }) { Until::Submitted } else { Until::Done };
        Held::wait(Plan { completer: self, work, after, failure: None }, until, &mut ready);
        ready.release();
    }

    pub(crate) fn finish(mut self, result: Result<()>) {
        self.conclude_now(result);
    }

    pub(super) fn abandon(mut self, cause: &Arc<Failure>) {
        if !process::is_forked() {
            self.conclude_and_release(Outcome::Abandoned(cause.clone()));
        }
    }

    fn conclude_now(&mut self, result: Result<()>) {
        if process::is_forked() {
            return;
        }
        let outcome = result
            .map_or_else(|error| Outcome::Failed(self.scheduler.ledger.fail(error)), |()| Outcome::Succeeded);
        self.conclude_and_release(outcome);
    }

    fn conclude_and_release(&mut self, outcome: Outcome) {
        let mut ready = Ready::default();
        Caller::Library.run(|| self.conclude(outcome, &mut ready));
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

/// How far a held command's dependencies must have got.
#[derive(Clone, Copy)]
enum Until {
    Submitted,
    Done,
}

/// A command that counts its dependencies down.
pub(super) struct Held {
    remaining: AtomicUsize,
    plan: Mutex<Option<Plan>>,
}

impl Held {
    fn wait(plan: Plan, until: Until, ready: &mut Ready) {
        let held =
            Arc::new(Self { remaining: AtomicUsize::new(plan.after.len() + 1), plan: Mutex::default() });
        let mut passed = vec![held.clone()];
        for earlier in &plan.after {
            let waiting = match until {
                Until::Submitted => earlier.command.notify_submission(&held),
                Until::Done => earlier.command.notify_completion(&held),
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
        Caller::Library.run(|| {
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
            (Work::Device { placement, operation, payload }, None) => {
                let ticket = completer.id.map_or(Ticket::default(), |(_, ticket)| ticket);
                let held = Some(&completer.command);
                let mut new = Submission { operation, payload, ticket, held, is_guest: false };
                let release = scheduler.ledger.begin_release();
                match scheduler.place(placement, &mut new, &after) {
                    Ok(None) => {
                        return Held::wait(Plan { completer, work, after, failure: None }, Until::Done, self);
                    }
                    Ok(Some((command, place))) => {
                        command.set_place(place, self);
                        drop((work, release));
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
            (Work::Step(step), None) => step.start(completer),
            (Work::Join, outcome) => {
                after
                    .first()
                    .into_iter()
                    .for_each(|first| completer.command.add_device_time(first.command.device_time()));
                completer.conclude(outcome.unwrap_or(Outcome::Succeeded), self);
            }
            (unrun, failure) => {
                match unrun {
                    Work::Step(closure) => scheduler.dispose_of(closure),
                    other => drop(catch(|| drop(other))),
                }
                Held::wait(Plan { completer, work: Work::Join, after, failure }, Until::Done, self);
            }
        }
    }
}
