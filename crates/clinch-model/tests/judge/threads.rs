//! Threads that share a kernel.

use clinch_model::Origin;
use clinch_model::command::Command;
use clinch_model::history::Effect;
use clinch_model::judge::{ArgumentValue, Judge};
use clinch_model::limits::MOST_LONG_PAUSES;

use crate::program::*;

struct Shared {
    program: Program,
    queue: usize,
    kernel: usize,
}

impl Shared {
    fn new() -> Shared {
        let mut program = Program::new();
        let (queue, buffer) = (program.queue(true), program.buffer(None));
        let kernel = program.kernel_on(Effect::Read, buffer);
        program.process.state().has_threads = true;
        let mut shared = Shared { program, queue, kernel };
        for thread in [1, 2] {
            shared.call(thread, "clGetKernelInfo").thread_begins();
        }
        shared
    }

    fn call(&mut self, thread: u32, name: &'static str) -> &mut Judge {
        self.program.process.enter(name);
        self.program.process.state().call.thread = thread;
        &mut self.program.judge
    }

    /// Each thread has a value of its own.
    fn set(&mut self, thread: u32) {
        let (kernel, digest) = (self.kernel, thread.into());
        let value = ArgumentValue::Bytes { digest, word: None, size: 8 };
        self.call(thread, "clSetKernelArg").set_argument(kernel, 0, value);
    }

    /// The first thread enters a launch, after the second has overwritten its argument.
    fn overwritten_launch(&mut self) -> Origin {
        self.set(1);
        self.set(2);
        self.call(1, "clEnqueueNDRangeKernel");
        self.program.process.state().call
    }

    /// Runs `work` inside a call that began earlier.
    fn during<R>(&mut self, call: Origin, work: impl FnOnce(&mut Judge) -> R) -> R {
        let latest = std::mem::replace(&mut self.program.process.state().call, call);
        let result = work(&mut self.program.judge);
        self.program.process.state().call = latest;
        result
    }

    fn keeps_pausing(&mut self, call: Origin) -> bool {
        let kernel = self.kernel;
        self.during(call, |judge| judge.launch_should_pause(kernel, true))
    }

    fn go_on(&mut self, call: Origin) {
        let command = Command { queue: self.queue, waits: &[], blocking: false, work: launch(self.kernel) };
        self.during(call, |judge| {
            let mut slot = None;
            judge.begin(&command, &mut slot);
            judge.accepted(slot.as_mut().unwrap(), command.work, None, (0, [0; 2]));
        });
    }
}

#[test]
fn an_overwritten_launch_pauses_until_the_race_is_certain() {
    let mut shared = Shared::new();
    let call = shared.overwritten_launch();
    assert!((0..100).all(|_| shared.keeps_pausing(call)));
    shared.set(2);
    assert!(!shared.keeps_pausing(call));
    shared.go_on(call);
    assert_eq!(shared.program.findings(), ["error kernel-arg-race"]);

    let later = shared.overwritten_launch();
    assert!(!shared.keeps_pausing(later));
}

#[test]
fn a_launch_does_not_wait_for_a_thread_that_has_ended() {
    let mut shared = Shared::new();
    let call = shared.overwritten_launch();
    assert!(shared.keeps_pausing(call));
    shared.call(2, "").thread_ends();
    assert!(!shared.keeps_pausing(call));
}

#[test]
fn a_setting_that_another_thread_has_launched_is_not_overwritten_later() {
    let mut shared = Shared::new();
    for (sets, launches) in [(1, 2), (2, 1)].repeat(3) {
        shared.set(sets);
        shared.call(launches, "clEnqueueNDRangeKernel");
        let call = shared.program.process.state().call;
        shared.go_on(call);
    }
    assert_eq!(shared.program.findings(), NOTHING);
}

#[test]
fn a_kernel_that_is_handed_over_costs_only_a_few_long_pauses() {
    let mut shared = Shared::new();
    let mut pauses = 0;
    for _ in 0..100 {
        let call = shared.overwritten_launch();
        pauses += u32::from(shared.keeps_pausing(call));
        shared.go_on(call);
    }
    assert_eq!(pauses, MOST_LONG_PAUSES);
    assert!(!shared.program.findings().iter().any(|finding| finding.starts_with("error")));
}
