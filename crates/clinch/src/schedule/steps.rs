//! Host steps: the program's closures, run as commands.
//!
//! A step may call the library, so it may have to wait for other commands: for room, or in `finish`. It must not
//! wait for one that waits for the step itself. Nor may it wait for another step, which could be blocked on this one
//! in any way. The exception is a step that it started, since those never wait for it in turn.

use super::{Caller, Command, Completer, Dependencies, Scheduler, Ticket, Work, catch, workers::host_steps};
use crate::{Result, driver::process};
use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// Which step a command is.
#[derive(Clone, Copy)]
pub(crate) struct StepId {
    number: u64,
    depth: usize,
    /// The number of the step that started this one.
    parent: Option<u64>,
    /// It only drops a value of the program's.
    pub(super) is_destructor: bool,
}

pub(crate) struct Step {
    pub(super) id: StepId,
    body: Box<dyn FnOnce() -> Result<()> + Send>,
    /// A command whose failure is the step's too, though the step still runs.
    fails_with: Option<Arc<Command>>,
}

impl Step {
    pub(crate) fn new(body: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        static STEPS: AtomicU64 = AtomicU64::new(0);
        let (parent, depth) = match Caller::current() {
            Caller::Program => (None, 0),
            Caller::Step { number, depth } => (Some(number), depth + 1),
            Caller::Library => (None, 1),
        };
        let id = StepId { number: STEPS.fetch_add(1, Relaxed), depth, parent, is_destructor: false };
        Self { id, body: Box::new(body), fails_with: None }
    }

    pub(crate) fn failing_with(self, dependency: &Arc<Command>) -> Self {
        Self { fails_with: Some(dependency.clone()), ..self }
    }

    pub(super) fn start(self, completer: Completer) {
        let Self { id: StepId { number, depth, .. }, body, fails_with } = self;
        let run = move || {
            process::this_thread_may_exit();
            Caller::Step { number, depth }.run(body)
        };
        host_steps(depth).run(move || {
            let result = catch(run).and_then(|ran| ran);
            match fails_with.as_ref().and_then(|command| command.failure()) {
                Some(cause) => completer.abandon(cause),
                None => completer.finish(result),
            }
        });
    }
}

impl Scheduler {
    /// Drops a value whose destructor is the program's code, and so may block or call the library. If this thread is
    /// completing commands, a step does that instead.
    pub(crate) fn dispose_of(self: &Arc<Self>, value: impl Send + 'static) {
        if Caller::current() == Caller::Library {
            // A panic there has been printed, and has harmed no result.
            let mut step = Step::new(move || catch(|| drop(value)).or(Ok(())));
            step.id.is_destructor = true;
            self.hold(Work::Step(step), Dependencies::new(), Ticket::default());
        }
    }
}

/// Says which commands the current thread must not wait for, and remembers its answers.
pub(crate) struct OutOfReach {
    caller: Caller,
    /// Holding each command keeps its address from being reused.
    known: HashMap<*const Command, (Arc<Command>, bool)>,
}

impl OutOfReach {
    pub(crate) fn new() -> Self {
        Self { caller: Caller::current(), known: HashMap::new() }
    }

    /// For a thread that any step may be waiting for. It is treated as a step that has started no other.
    pub(super) fn with_every_step() -> Self {
        Self { caller: Caller::Step { number: u64::MAX, depth: 0 }, known: HashMap::new() }
    }

    /// For any thread, that is a command behind a closed gate. For a step, it is also another step that this one did
    /// not start, itself included, and whatever waits for such a step.
    pub(crate) fn contains(&mut self, command: &Arc<Command>) -> bool {
        let Caller::Step { number, .. } = self.caller else { return command.is_gated() };
        // A chain of commands can be very long, so this does not recurse.
        let mut unjudged = vec![command.clone()];
        while let Some(next) = unjudged.last().cloned() {
            let is_foreign = next.step().is_some_and(|step| step.parent != Some(number));
            let verdict = match self.verdict(&next) {
                Some(known) => Some(known),
                None if next.is_gated() || is_foreign && !next.is_done() => Some(true),
                None => {
                    let (earlier, before) = (next.held_dependencies(), unjudged.len());
                    unjudged
                        .extend(earlier.iter().filter(|earlier| self.verdict(earlier).is_none()).cloned());
                    let any = earlier.iter().any(|earlier| self.verdict(earlier) == Some(true));
                    (unjudged.len() == before).then_some(any)
                }
            };
            if let Some(verdict) = verdict {
                unjudged.pop();
                self.known.insert(Arc::as_ptr(&next), (next, verdict));
            }
        }
        self.verdict(command) == Some(true)
    }

    fn verdict(&self, command: &Arc<Command>) -> Option<bool> {
        self.known.get(&Arc::as_ptr(command)).map(|(_, verdict)| *verdict)
    }
}
