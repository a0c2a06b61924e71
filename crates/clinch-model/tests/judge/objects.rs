//! The rules about handles, callbacks and the exit.

use clinch_model::handles::Kind;
use clinch_model::history::Effect;
use clinch_model::judge::Callback;

use crate::program::*;

#[test]
fn a_release_too_many_is_kept_from_the_driver() {
    let mut program = Program::new();
    let buffer = program.buffer(None);
    program.call("clRetainMemObject").retained(Kind::Memory, buffer);
    let passed_on = [(); 3].map(|()| program.call("clReleaseMemObject").released(Kind::Memory, buffer));
    assert_eq!(passed_on, [true, true, false]);
    assert_eq!(program.findings(), ["error use-after-release"]);
}

#[test]
fn a_kernel_does_not_keep_its_argument_alive() {
    let mut program = Program::new();
    let (queue, buffer) = (program.queue(true), program.buffer(None));
    let kernel = program.kernel_on(Effect::Read, buffer);
    program.call("clReleaseMemObject").released(Kind::Memory, buffer);
    program.enqueue(queue, launch(kernel), &[]);
    assert_eq!(program.findings(), ["error use-after-release"]);
}

#[test]
fn the_exit_finds_pending_commands_and_lost_objects() {
    let mut program = Program::new();
    let (queue, buffer) = (program.queue(true), program.buffer(None));
    let event = program.enqueue(queue, fill(whole(buffer)), &[]);
    program.call("clReleaseEvent").released(Kind::Event, event);
    program.call("clReleaseCommandQueue").released(Kind::Queue, queue);
    program.call("exit").exit_ends();
    assert_eq!(program.findings(), ["warning exit-in-flight", "warning leak"]);
}

#[test]
fn an_event_callback_must_not_wait() {
    let mut program = Program::new();
    let queue = program.queue(true);
    program.call("clSetEventCallback");
    let registered = program.process.state().call;
    program.process.state().callback = Some(Callback { registered, handle: 0 });
    program.finish(queue);
    assert_eq!(program.findings(), ["error blocking-in-callback"]);
}
