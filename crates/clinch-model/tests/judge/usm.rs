//! Unified shared memory, also on a GPU, whose driver the other tests do not have.

use clinch_model::command::{Setting, UsmKind};
use clinch_model::history::Effect;
use clinch_model::judge::ArgumentValue::Pointer;

use crate::program::*;

#[test]
fn memory_that_a_gpu_moves_is_judged_but_never_read_or_protected() {
    for kind in [UsmKind::Device, UsmKind::Shared] {
        let mut program = Program::new();
        let (queue, usm, host) = (program.queue(false), program.usm(kind, SIZE, false), program.address());
        let kernel = program.kernel(Effect::MayWrite, Pointer(usm));
        program.enqueue(queue, copy(at(host), at(usm)), &[]);
        program.enqueue(queue, launch(kernel), &[]);
        program.finish(queue);
        assert_eq!(program.findings(), ["error device-race"]);
        let handled = &program.process.state().handled;
        assert!(!handled.is_empty() && handled.iter().all(|span| span.start == host), "{handled:?}");
    }
}

#[test]
fn a_kernel_of_unknown_text_is_judged_by_whether_it_really_wrote() {
    for (writes, expected) in [(true, &["warning host-read-in-flight"][..]), (false, &[])] {
        let mut program = Program::new();
        let (queue, usm) = (program.queue(true), program.usm(UsmKind::Shared, SIZE, true));
        let kernel = program.kernel(Effect::MayWrite, Pointer(usm));
        program.device_stores = writes.then_some(usm);
        program.enqueue(queue, launch(kernel), &[]);
        program.touch(usm, false);
        assert_eq!(program.findings(), expected);
    }
}

#[test]
fn a_kernel_on_a_part_leaves_the_rest_free_and_gives_only_warnings() {
    let mut program = Program::new();
    let (queue, usm) = (program.queue(false), program.usm(UsmKind::Host, 2 * SIZE, true));
    let kernel = program.kernel(Effect::Write, Pointer(usm));
    program.enqueue(queue, launch(kernel), &[]);
    program.touch(usm + SIZE, true);
    program.enqueue(queue, fill(at(usm + SIZE)), &[]);
    assert_eq!(program.findings(), NOTHING);
    program.touch(usm, false);
    program.enqueue(queue, launch(kernel), &[]);
    assert_eq!(program.findings(), ["warning host-read-in-flight", "warning device-race"]);
}

#[test]
fn a_blocking_free_waits_for_its_users_and_their_predecessors_only() {
    let mut program = Program::new();
    let (queue, usm, buffer) =
        (program.queue(false), program.usm(UsmKind::Device, SIZE, true), program.buffer(None));
    let (before, beside) = (program.address(), program.address());
    program.enqueue(queue, copy(whole(buffer), at(beside)), &[]);
    let earlier = program.enqueue(queue, copy(whole(buffer), at(before)), &[]);
    program.enqueue(queue, fill(at(usm)), &[earlier]);
    let point = program.call("clMemBlockingFreeINTEL").blocking_free_begins(usm);
    program.judge.wait_ends(point.as_ref());
    program.free(before);
    assert_eq!(program.findings(), NOTHING);
    program.free(beside);
    program.enqueue(queue, fill(at(usm)), &[]);
    assert_eq!(program.findings(), ["error host-freed-in-flight", "error use-after-release"]);
}

#[test]
fn a_kernel_with_indirect_access_may_change_what_a_copy_has_filled() {
    let mut program = Program::new();
    let (queue, usm, host) = (program.queue(true), program.usm(UsmKind::Host, SIZE, true), program.address());
    let kernel = program.kernel(Effect::Read, Pointer(0));
    program.call("clSetKernelExecInfo").kernel_set_up(kernel, Setting::AnyUsm(UsmKind::Host, true));
    program.enqueue(queue, copy(at(host), at(usm)), &[]);
    for _ in 0..100 {
        program.enqueue(queue, launch(kernel), &[]);
    }
    program.process.state().stores.push(usm);
    program.finish(queue);
    assert!(program.has_admitted("indirectly"));
    assert_eq!(program.findings(), NOTHING);
}
