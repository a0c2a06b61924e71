//! Which launches are tried, and what the judge makes of each verdict.

use clinch_model::command::{Command, MemoryFacts, Target};
use clinch_model::history::Effect;
use clinch_model::judge::{Judge, Plan};
use clinch_model::region::{Region, Span, Spans};
use clinch_model::trial::{Argument, Dependence, Influence, Outcome, Verdict};
use clinch_sys::{CL_MAP_FAILURE, CL_OUT_OF_RESOURCES};

use crate::program::{NOTHING, Program, SIZE, at, copy, fill, launch, whole};

fn with_trials() -> Program {
    let mut program = Program::new();
    program.judge.start_trials();
    program
}

impl Program {
    fn unset_buffer(&mut self) -> usize {
        let (buffer, shape) = (self.address(), Region::linear(0, SIZE));
        let facts =
            MemoryFacts { noun: "buffer", shape, is_private: true, is_unset: true, ..Default::default() };
        self.call("clCreateBuffer").memory_created(buffer, facts);
        buffer
    }

    /// Launches a new kernel on a buffer, after `conclude` has ended its trial.
    fn launch_after_trial(&mut self, queue: usize, buffer: usize, conclude: impl FnOnce(&mut Judge, &Plan)) {
        let (kernel, mut slot) = (self.kernel_on(Effect::MayWrite, buffer), None);
        self.judge.value_set(kernel, 0, Some(Argument::Bytes(buffer.to_ne_bytes().into())));
        let command = Command { queue, waits: &[], blocking: false, work: launch(kernel) };
        let plan = self.call("clEnqueueNDRangeKernel").plan_trial(&command).expect("a new kernel is tried");
        conclude(&mut self.judge, &plan);
        self.judge.begin(&command, &mut slot);
        self.judge.accepted(slot.as_mut().unwrap(), command.work, None, (0, [0; 2]));
    }

    /// The same, with the verdict that `answer` gives for the plan.
    fn launch_tried(&mut self, queue: usize, buffer: usize, answer: impl FnOnce(&Plan) -> Verdict) {
        self.launch_after_trial(queue, buffer, |judge, plan| judge.tried(plan, &answer(plan)));
    }
}

fn writes(changed: Span) -> Verdict {
    let outcome =
        Outcome { wrote: Some(!changed.is_empty()), changed: changed.into(), still_junk: Spans::default() };
    Verdict { blocks: vec![outcome], saw_reads: true, ..Verdict::default() }
}

fn part(buffer: usize, span: Span) -> Target {
    Target::Buffer(buffer, span.into())
}

#[test]
fn a_race_is_settled_by_the_bytes_that_each_kernel_wrote() {
    for (first, second, expected) in [
        (0..0, 0..0, &NOTHING[..]),
        (0..64, 0..0, &["error device-race"]),
        (0..0, 64..128, &["error device-race"]),
        (0..64, 60..128, &["error device-race"]),
        (0..64, 64..128, &["warning device-race"]),
    ] {
        let mut program = with_trials();
        let (queues, buffer) = ([program.queue(true), program.queue(true)], program.buffer(None));
        program.launch_tried(queues[0], buffer, |_| writes(first.clone()));
        program.launch_tried(queues[1], buffer, |_| writes(second.clone()));
        assert_eq!(program.findings(), expected, "{first:?} and {second:?}");
    }
}

#[test]
fn unset_bytes_follow_fills_and_copies() {
    let mut program = with_trials();
    let (queue, from, to) = (program.queue(true), program.unset_buffer(), program.unset_buffer());
    program.enqueue(queue, fill(part(from, 0..100)), &[]);
    program.enqueue(queue, fill(whole(to)), &[]);
    program.enqueue(queue, copy(part(from, 50..150), part(to, 1000..1100)), &[]);
    program.launch_tried(queue, to, |plan| {
        assert_eq!(plan.launch.blocks[0].junked, Spans::from(1050..1100));
        writes(0..0)
    });
}

#[test]
fn a_result_of_unset_padding_counts_only_once_it_is_fetched() {
    let mut program = with_trials();
    let (queue, buffer, host) = (program.queue(true), program.unset_buffer(), program.address());
    program.enqueue(queue, fill(part(buffer, 0..4000)), &[]);
    let results = vec![Influence { block: 0, copied: Spans::default(), computed: (4000..SIZE).into() }];
    let dependences = vec![Dependence { source: 0, misleads: false, results }];
    program.launch_tried(queue, buffer, |_| Verdict { dependences, ..writes(0..SIZE) });
    program.enqueue(queue, copy(part(buffer, 0..4000), Target::Host(Region::linear(host, 4000))), &[]);
    assert_eq!(program.findings(), NOTHING);
    program.enqueue(queue, copy(whole(buffer), at(host)), &[]);
    assert_eq!(program.findings(), ["warning uninitialized-read"]);
}

#[test]
fn a_crash_on_the_copies_counts_only_if_the_device_then_fails() {
    for (has_ended_well, code, expected) in [
        (false, CL_MAP_FAILURE, &NOTHING[..]),
        (true, CL_OUT_OF_RESOURCES, &NOTHING),
        (false, CL_OUT_OF_RESOURCES, &["warning kernel-out-of-bounds"]),
    ] {
        let mut program = with_trials();
        let (queue, buffer) = (program.queue(true), program.buffer(None));
        program.launch_after_trial(queue, buffer, |judge, plan| judge.trial_crashed(plan));
        if has_ended_well {
            program.finish(queue);
        }
        program.call("clEnqueueMapBuffer").failed(code);
        assert_eq!(program.findings(), expected);
    }
}

#[test]
fn a_transfer_may_fill_its_heap_block_and_no_more() {
    for (length, expected) in [(SIZE, &NOTHING[..]), (SIZE - 1, &["error transfer-out-of-bounds"])] {
        let mut program = Program::new();
        let (queue, buffer, host) = (program.queue(true), program.buffer(None), program.address());
        program.process.state().heap.push(host - 16..host + length);
        program.enqueue(queue, copy(whole(buffer), at(host)), &[]);
        assert_eq!(program.findings(), expected);
    }
}
