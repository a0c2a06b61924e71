//! The rules about the program's own memory.

use clinch_model::history::Effect;

use crate::program::*;

/// A program with one pending transfer, its event, and its host memory.
fn transferring(is_upload: bool) -> (Program, usize, usize) {
    let mut program = Program::new();
    let (queue, buffer, host) = (program.queue(true), program.buffer(None), program.address());
    let work = if is_upload { copy(at(host), whole(buffer)) } else { copy(whole(buffer), at(host)) };
    let event = program.enqueue(queue, work, &[]);
    program.call("clFlush").flush(queue);
    (program, event, host)
}

#[test]
fn a_source_may_be_read_and_a_destination_not_touched() {
    for (is_upload, writes, expected) in [
        (true, false, &[][..]),
        (true, true, &["error host-write-in-flight"]),
        (false, false, &["error host-read-in-flight"]),
        (false, true, &["error host-write-in-flight"]),
    ] {
        let (mut program, _, host) = transferring(is_upload);
        program.touch(host + SIZE, writes);
        program.touch(host + 8, writes);
        assert_eq!(program.findings(), expected);
    }
}

#[test]
fn a_wait_ends_the_loan() {
    for (waits, expected) in [(false, &["error host-freed-in-flight"][..]), (true, &[])] {
        let (mut program, event, host) = transferring(true);
        if waits {
            program.wait(event);
        }
        program.free(host);
        assert_eq!(program.findings(), expected);
    }
}

#[test]
fn a_store_that_nothing_saw_is_found_at_the_wait() {
    let (mut program, event, host) = transferring(true);
    program.process.state().stores.push(host + 100);
    program.wait(event);
    assert_eq!(program.findings(), ["error host-write-in-flight"]);
}

#[test]
fn a_poll_makes_no_result_visible() {
    let (mut program, event, host) = transferring(false);
    program.call("clGetEventInfo").polled(event, 0);
    program.touch(host, false);
    assert_eq!(program.findings(), ["warning poll-as-sync"]);
}

#[test]
fn the_memory_behind_a_buffer_needs_a_map_and_must_last() {
    let mut program = Program::new();
    let (queue, host) = (program.queue(true), program.address());
    let buffer = program.buffer(Some(host));
    let kernel = program.kernel_on(Effect::Write, buffer);
    program.enqueue(queue, launch(kernel), &[]);
    program.touch(host, false);
    program.free(host);
    assert_eq!(program.findings(), ["error host-ptr-unmapped-access", "error host-ptr-freed"]);
}

#[test]
fn two_downloads_into_one_place_race_among_thousands_that_do_not() {
    let mut program = Program::new();
    let (queue, buffer) = (program.queue(false), program.buffer(None));
    let places: Vec<_> = (0..3000).map(|_| program.address()).collect();
    for turn in 0..places.len() {
        program.enqueue(queue, copy(whole(buffer), at(places[turn * 7 % places.len()])), &[]);
    }
    assert!(program.has_admitted("too many"));
    assert_eq!(program.findings(), NOTHING);
    program.enqueue(queue, copy(whole(buffer), at(places[2900 * 7 % places.len()])), &[]);
    assert_eq!(program.findings(), ["error device-race"]);
}
