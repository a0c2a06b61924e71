//! The rules about the order of commands.

use clinch_model::command::{Change, MapIntent, Work};
use clinch_model::history::Effect;

use crate::program::*;

#[test]
fn two_queues_race_unless_an_event_orders_them() {
    for (is_ordered, expected) in [(false, &["error device-race"][..]), (true, &[])] {
        let mut program = Program::new();
        let (first, second, buffer) = (program.queue(true), program.queue(true), program.buffer(None));
        let filled = program.enqueue(first, fill(whole(buffer)), &[]);
        program.enqueue(second, fill(whole(buffer)), is_ordered.then_some(filled).as_slice());
        assert_eq!(program.findings(), expected);
    }
}

#[test]
fn what_a_kernel_does_sets_the_severity_of_a_race_with_a_download() {
    let verdicts = [
        (Effect::Read, &[][..]),
        (Effect::MayWrite, &["warning device-race"]),
        (Effect::Write, &["error device-race"]),
    ];
    for (effect, expected) in verdicts {
        let mut program = Program::new();
        let (queue, buffer, host) = (program.queue(false), program.buffer(None), program.address());
        let kernel = program.kernel_on(effect, buffer);
        program.enqueue(queue, launch(kernel), &[]);
        program.enqueue(queue, copy(whole(buffer), at(host)), &[]);
        assert_eq!(program.findings(), expected);
    }
}

#[test]
fn a_write_is_still_found_behind_a_hundred_reads() {
    let mut program = Program::new();
    let (queue, buffer) = (program.queue(false), program.buffer(None));
    let filled = program.enqueue(queue, fill(whole(buffer)), &[]);
    let mut download = |waits: &[usize]| {
        let host = program.address();
        program.enqueue(queue, copy(whole(buffer), at(host)), waits);
        program.findings()
    };
    (0..100).for_each(|_| assert_eq!(download(&[filled]), NOTHING));
    assert_eq!(download(&[]), ["error device-race"]);
}

#[test]
fn a_wait_for_an_unflushed_queue_is_found() {
    for (flushes, expected) in [(false, &["warning missing-flush"][..]), (true, &[])] {
        let mut program = Program::new();
        let (first, second) = (program.queue(true), program.queue(true));
        let marker = program.enqueue(first, Work::Marker, &[]);
        program.enqueue(second, Work::Marker, &[marker]);
        if flushes {
            program.call("clFlush").flush(first);
        }
        program.finish(second);
        assert_eq!(program.findings(), expected);
    }
}

#[test]
fn a_mapped_buffer_may_not_be_filled_nor_its_pointer_used_after_the_unmap() {
    let mut program = Program::new();
    let (queue, buffer, pointer) = (program.queue(true), program.buffer(None), program.address());
    program.enqueue_map(queue, Work::Map { target: whole(buffer), intent: MapIntent::Write }, &[], pointer);
    program.finish(queue);
    program.touch(pointer, true);
    assert_eq!(program.findings(), NOTHING);
    program.enqueue(queue, fill(whole(buffer)), &[]);
    assert_eq!(program.findings(), ["error use-while-mapped"]);
    program.enqueue(queue, Work::Unmap { object: Some(buffer), pointer }, &[]);
    program.touch(pointer, true);
    assert_eq!(program.findings(), ["error use-after-unmap"]);
}

#[test]
fn a_replay_uses_what_was_recorded_unless_that_is_unknown() {
    for (is_known, expected) in [(true, &["error device-race"][..]), (false, &[])] {
        let mut program = Program::new();
        let (first, second, buffer, recorded) =
            (program.queue(true), program.queue(true), program.buffer(None), program.address());
        let record = Change::Recorded { work: fill(whole(buffer)), waits: &[], sync_point: None };
        for change in [
            Change::Created { queue: Some(first) },
            record,
            if is_known { Change::Finalize } else { Change::Unknown },
        ] {
            program.call("clCommandFillBufferKHR").command_buffer_changed(recorded, change);
        }
        program.enqueue(second, fill(whole(buffer)), &[]);
        program.enqueue(first, Work::Replay { buffer: recorded }, &[]);
        assert_eq!(program.has_admitted("a command buffer uses"), !is_known);
        assert_eq!(program.findings(), expected);
    }
}
