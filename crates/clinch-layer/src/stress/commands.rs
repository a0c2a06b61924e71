//! What each kind of command needs on its way to the driver, and what it then uses.

use std::ptr::null_mut;
use std::time::Instant;

use clinch_model::command::{Target, Targets, Work, WorkKind};
use clinch_model::stress::Freedom;
use clinch_sys::*;

use super::handles::Event;
use super::limits::{LARGEST_JUNK, REPLAY_PATIENCE, SHORTEST_PATIENCE};
use super::memory::MEMORIES;
use super::order::Fence;
use super::pointers::{self, byte_at};
use super::submit::{Effects, Request, submit};
use super::{blocked, choices, command_buffers, kernels, maps, may};
use crate::call;
use crate::cl::driver::DRIVER;
use crate::cl::{Enqueue, Sent, memory};

/// # Safety
/// `command` has the program's arguments.
pub unsafe fn enqueue(command: Enqueue, send: &mut dyn FnMut(Enqueue) -> Sent) -> Sent {
    let (kind, name) = (command.kind(), call::name());
    let is_fence = matches!(kind, WorkKind::Marker | WorkKind::Barrier);
    let request = Request {
        queue: command.queue,
        waits: command.waits,
        event: command.event,
        blocking: command.blocking,
        fence: Fence {
            after_earlier: is_fence && command.waits.count == 0,
            before_later: kind == WorkKind::Barrier,
        },
        tied_to_queue: matches!(kind, WorkKind::Share | WorkKind::Replay),
        immediate: name.starts_with("clEnqueueRelease") && name.contains("GLObjects"),
    };
    // The driver's call must never block, because the command waits for its gate.
    let mut send = |changed: Request, real_mapping| {
        let mut command = command;
        (command.queue, command.waits, command.event) = (changed.queue, changed.waits, changed.event);
        (command.blocking, command.needs_wait_list, command.real_mapping) = (false, true, real_mapping);
        let mut refused_at = None;
        loop {
            let sent = blocked::timed(name, || send(command));
            let may_be_early = kind == WorkKind::Replay && sent.status == CL_INVALID_OPERATION;
            if !may_be_early || refused_at.get_or_insert_with(Instant::now).elapsed() > REPLAY_PATIENCE {
                return sent;
            }
            std::thread::sleep(SHORTEST_PATIENCE);
        }
    };
    // SAFETY: the arguments are the program's. `submit` asks for the effects only once the driver has accepted them.
    unsafe {
        if kind == WorkKind::Map {
            return maps::map(request, &command, |request| send(request, None));
        }
        if kind == WorkKind::Unmap
            && let Work::Unmap { object: Some(object), pointer } = command.work()
        {
            return maps::unmap(request, object, pointer, send).into();
        }
        let mut submit = |request| {
            submit(
                request,
                None,
                |request| send(request, None).status,
                |effects| describe(effects, command.work()),
            )
        };
        Sent::from(match kind {
            WorkKind::Launch => kernels::launch(request, command.work(), submit),
            WorkKind::Migrate => request.after(discard_contents(request, command.work()), submit),
            _ => submit(request),
        })
    }
}

/// # Safety
/// The driver has accepted the command.
pub unsafe fn describe(effects: &mut Effects, work: Work) {
    // SAFETY: an image that the driver has accepted is alive.
    let addresses = |target: Target| target.addresses(|image| unsafe { memory::facts(image, None) }.image);
    match work {
        Work::Marker | Work::Barrier | Work::Share { .. } => {}
        Work::Copy { from, to } => {
            effects.spares_host = from.object().is_none() && to.object().is_some();
            addresses(from).into_iter().for_each(|source| effects.borrows(source.span()));
            // SAFETY: the program has lent the destination for writing.
            addresses(to).into_iter().for_each(|destination| unsafe { effects.fills(destination) });
        }
        Work::Fill { target, .. } => addresses(target).into_iter().for_each(|it| effects.borrows(it.span())),
        Work::Migrate { targets: Targets::Objects(_), .. } => {}
        Work::Migrate { targets: Targets::One(target), .. } => {
            addresses(target).into_iter().for_each(|it| effects.borrows(it.span()))
        }
        Work::Migrate { targets: Targets::Pointers { starts, .. }, .. } => {
            starts.iter().for_each(|&start| effects.borrows(byte_at(start)));
        }
        Work::Launch { kernel, .. } => kernels::launched(effects, kernel),
        Work::Replay { buffer } => command_buffers::replayed(effects, buffer),
        Work::Native { .. } => {
            effects.alone = true;
            effects.borrows_anything();
        }
        Work::Map { target, intent } => {
            addresses(target).into_iter().for_each(|svm| pointers::mapped(effects, svm, intent))
        }
        Work::Unmap { pointer, .. } => pointers::unmapped(effects, pointer),
        Work::Free { pointers, by_driver } => pointers::freed_by_command(effects, pointers, by_driver),
    }
    work.for_each_object(|object| effects.uses(object));
}

/// Fills a buffer with junk if a migration makes its contents undefined. Gives the event of the fill.
///
/// # Safety
/// `request` and `work` are the program's migration.
unsafe fn discard_contents(request: Request, work: Work) -> Option<Event> {
    // Only a single buffer is filled, so that if the migration is to be refused, the fill is too.
    let Work::Migrate { targets: Targets::Objects(&[buffer]), discards: true } = work else { return None };
    let size = MEMORIES
        .get(buffer)
        .filter(|memory| memory.is_buffer && may(Freedom::JunkBuffers))?
        .size
        .min(LARGEST_JUNK);
    let (junk, mut event) = ([choices::junk()], null_mut());
    // SAFETY: the buffer is held and has that many bytes, and the driver copies the pattern.
    unsafe {
        let fill = |Request { queue, waits, event, .. }| {
            DRIVER.clEnqueueFillBuffer(
                queue,
                buffer as _,
                junk.as_ptr().cast(),
                1,
                0,
                size,
                waits.count,
                waits.events,
                event,
            )
        };
        let request = Request { event: &raw mut event, ..request };
        (size > 0 && submit(request, None, fill, |effects| effects.uses(buffer)) == CL_SUCCESS)
            .then(|| Event::adopt(event))
    }
}
