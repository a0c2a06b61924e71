//! The rule `kernel-arg-race`: threads overwrite each other's arguments of one kernel.
//!
//! The judge cannot see locks, so one thread may have handed the kernel to the other on purpose. The race is certain
//! only once an argument has changed during a launch. It is likely if both threads go on to launch, and neither is a
//! helper that was joined.

use super::Judge;
use super::kernels::Argument;
use super::objects::describe;
use crate::handles::Kind;
use crate::limits::MOST_LAUNCHERS;
use crate::{Finding, Origin, Rule, Severity};

/// Which threads have launched a kernel.
#[derive(Clone, Default)]
pub struct Launchers {
    threads: Vec<u32>,
    /// An argument has changed during a launch, which shows that the threads do not wait for each other.
    have_raced: bool,
    /// Findings that count once this thread launches too.
    suspected: Vec<(u32, Finding)>,
    /// The call of the launch that is in a long pause. The other threads must go on meanwhile.
    pausing: Option<u64>,
}

impl Judge {
    /// Whether the current call should pause before it launches, to give a thread that shares the kernel time to show
    /// itself. It asks again after each pause, and then `has_paused`.
    pub fn launch_should_pause(&mut self, address: usize, has_paused: bool) -> bool {
        (!has_paused && self.sampling.pause_is_due(self.host.call().stack, || self.host.age()))
            || self.race_is_undecided(address)
    }

    /// Whether a thread that still runs has overwritten an argument of this launch, and may yet do so during it.
    fn race_is_undecided(&mut self, address: usize) -> bool {
        let launch = self.host.call_without_stack();
        let Some(kernel) = self.kernel(address).filter(|it| !it.launchers.have_raced) else { return false };
        let (overwritten, pausing) = (kernel.overwritten(launch.thread), kernel.launchers.pausing);
        // A thread that only runs callbacks is not among the callers.
        let may_call = |thread| self.callers.contains_key(&thread) || !self.callbacks.is_empty();
        let is_undecided = overwritten.iter().any(|(_, theirs)| may_call(theirs.set.thread))
            && overwritten.iter().all(|(_, theirs)| theirs.set.number < launch.number)
            && pausing.map_or_else(|| self.sampling.long_pause_is_due(), |call| call == launch.number);
        if let Some(kernel) = self.kernel(address).filter(|_| is_undecided) {
            kernel.launchers.pausing = Some(launch.number);
        }
        is_undecided
    }

    /// A program whose calls may overlap launches a kernel. Each pair is a setting of this thread and the one that replaced it.
    pub(super) fn shared_launch(
        &mut self,
        address: usize,
        launch: Origin,
        overwritten: &[(Argument, Argument)],
    ) {
        let Some(mut launchers) = self.kernel(address).map(|kernel| std::mem::take(&mut kernel.launchers))
        else {
            return;
        };
        launchers.pausing.take_if(|call| *call == launch.number);
        if launchers.threads.len() < MOST_LAUNCHERS && !launchers.threads.contains(&launch.thread) {
            launchers.threads.push(launch.thread);
        }
        for (_, finding) in launchers.suspected.extract_if(.., |(thread, _)| *thread == launch.thread) {
            self.report(finding);
        }
        launchers.have_raced |= overwritten.iter().any(|(_, theirs)| theirs.set.number > launch.number);
        for (own, theirs) in overwritten {
            let was_joined =
                theirs.thread_birth >= own.set.number && !self.callers.contains_key(&theirs.set.thread);
            let finding = self.argument_overwritten(address, own, theirs.set, launch);
            if launchers.have_raced {
                self.report(finding);
                continue;
            }
            let finding = finding.resting_on(Some("that the first thread did not wait for the value"));
            if !was_joined && launchers.threads.contains(&theirs.set.thread) {
                self.report(finding);
            } else if !was_joined && launchers.suspected.len() < MOST_LAUNCHERS {
                self.report(Finding { pedantic: true, ..finding.clone() });
                launchers.suspected.push((theirs.set.thread, finding));
            }
        }
        if let Some(kernel) = self.kernel(address) {
            kernel.launchers = launchers;
        }
    }

    fn argument_overwritten(
        &self,
        address: usize,
        own: &Argument,
        theirs: Origin,
        launch: Origin,
    ) -> Finding {
        let message =
            format!("another thread overwrites argument {} of a kernel between set and launch", own.index);
        let finding = Finding::new(Rule::KernelArgRace, Severity::Error, message)
            .site(own.set.site("set", "one thread sets the argument"))
            .site(theirs.site("overwritten", "another thread sets it to something else"))
            .site(launch.site("launched", "the first thread launches, with the other's value"))
            .why("a kernel object has one set of arguments, and setting them and launching is not one step")
            .fix("give each thread its own kernel object, or hold one lock from the first set to the launch");
        Finding { object: self.handles.get(Kind::Kernel, address).map(describe), ..finding }
    }
}
