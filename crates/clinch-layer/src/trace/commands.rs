//! Logs each command, and gives it an event from which its times can be read.

use std::cmp::Ordering;
use std::mem;
use std::ptr::null_mut;

use clinch_model::command::{Command, Target, Work};
use clinch_model::trace::{Entry, Kind, Summary};
use clinch_sys::*;

use super::{NEXT, content, log, pending, queues};
use crate::cl::{Enqueue, Sent};
use crate::{call, os};

/// # Safety
/// `command` has the program's arguments.
pub unsafe fn enqueue(mut command: Enqueue, send: &mut dyn FnMut(Enqueue) -> Sent) -> Sent {
    // SAFETY: the wait list is the program's.
    let Command { queue, waits, blocking, work } = unsafe { command.describe() };
    let (thread, wanted, summary) = (call::thread(), command.event, Summary { blocking, ..summarize(work) });
    // It is logged first, so that the log has it even if the call never returns.
    if os::catch(|| log::write(&Entry::Command { thread, queue, summary, waits: log::events(waits) }))
        != Some(true)
    {
        return send(command);
    }
    let mut own = null_mut();
    if wanted.is_null() {
        command.event = &raw mut own;
    }
    let sent = send(command);
    // SAFETY: a call that succeeded had a live queue and readable bytes, and left an event where it was asked to.
    os::catch(|| unsafe {
        if sent.status != CL_SUCCESS {
            if !own.is_null() {
                NEXT.clReleaseEvent(own);
            }
            return;
        }
        let events = queues::introduce(queue);
        let given = wanted.as_ref().copied().unwrap_or(null_mut());
        log::write(&Entry::Enqueued { thread, event: given as usize, mapped: sent.mapped });
        if !given.is_null() && NEXT.clRetainEvent(given) == CL_SUCCESS {
            own = given;
        }
        if events.are_locked_in_callbacks && !own.is_null() {
            // Asking for its times could deadlock the program, so the command goes without them.
            NEXT.clReleaseEvent(mem::replace(&mut own, null_mut()));
        }
        pending::add(queue, events.out_of_order, own, blocking);
        // A rectangle or an image may have gaps, which must not be read.
        if let (Kind::Upload, Work::Copy { from: Target::Host(source), .. }) = (summary.kind, work)
            && source.len() == source.span().len()
        {
            content::note(summary.host, source.len());
        }
    });
    sent
}

fn summarize(work: Work) -> Summary {
    let plain =
        |kind| Summary { kind, object: 0, size: [0; 3], is_in_pixels: false, host: 0, blocking: false };
    let on = |kind, target: Target| match target {
        Target::Pixels { image, size, .. }
        | Target::BufferPixels { image, size, .. }
        | Target::HostPixels { image, size, .. } => {
            Summary { object: image, size, is_in_pixels: true, ..plain(kind) }
        }
        Target::Buffer(_, region) | Target::Host(region) => {
            Summary { size: [region.len(), 1, 1], ..plain(kind) }
        }
        Target::Whole(_) | Target::Allocation(_) => plain(kind),
    };
    match work {
        Work::Copy { from, to } => match side(from).cmp(&side(to)) {
            Ordering::Less => Summary { host: host_address(from), ..on(Kind::Upload, to) },
            Ordering::Greater => Summary { host: host_address(to), ..on(Kind::Download, from) },
            Ordering::Equal => on(Kind::Copy, to),
        },
        Work::Fill { target, .. } => on(Kind::Fill, target),
        Work::Map { target, .. } => on(Kind::Map, target),
        Work::Unmap { object, pointer } => {
            Summary { host: object.map_or(0, |_| pointer), ..plain(Kind::Unmap) }
        }
        Work::Launch { kernel, grid } => Summary { object: kernel, size: grid.global, ..plain(Kind::Kernel) },
        Work::Native { .. } | Work::Replay { .. } => plain(Kind::Kernel),
        Work::Migrate { .. } => plain(Kind::Migrate),
        Work::Marker | Work::Barrier | Work::Share { .. } | Work::Free { .. } => plain(Kind::Marker),
    }
}

/// Where the bytes of a target are. A copy towards the device is an upload.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Host,
    /// SVM, and USM that a device may hold.
    Either,
    Device,
}

fn side(target: Target) -> Side {
    match start_of(target).map(content::allocation_at) {
        Some(None | Some(true)) => Side::Host,
        Some(Some(false)) => Side::Either,
        None => Side::Device,
    }
}

/// Where a target starts, if it is reached by a pointer.
fn start_of(target: Target) -> Option<usize> {
    match target {
        Target::Host(region) => Some(region.span().start),
        Target::HostPixels { start, .. } => Some(start),
        _ => None,
    }
}

/// The same if it is the program's own memory, and otherwise 0.
fn host_address(target: Target) -> usize {
    start_of(target).filter(|&start| content::allocation_at(start).is_none()).unwrap_or(0)
}
