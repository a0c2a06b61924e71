//! Mappings. The program gets other memory than the driver's, filled when the map completes and read back when
//! the unmap starts.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use clinch_model::command::{MapIntent, Target, Work};
use clinch_model::region::{Region, Span};
use clinch_model::stress::Freedom;
use clinch_model::{Finding, Rule, Severity, Site};
use clinch_sys::*;

use super::engine::Hook;
use super::handles::Event;
use super::limits::LARGEST_JUNK;
use super::memory::MEMORIES;
use super::submit::{Effects, Request, submit};
use super::{choices, commands, fault, host_memory, loans, lock, may};
use crate::cl::driver::DRIVER;
use crate::cl::memory::facts;
use crate::cl::{Enqueue, Sent};
use crate::os::memory::Pages;

pub struct Mapping {
    /// The address that the program has.
    given: usize,
    /// The one that the driver gave.
    real: usize,
    /// Its rows, counted from either address.
    shape: Region,
    intent: MapIntent,
    /// What `given` points into, unless that is the program's own memory.
    pages: Mutex<Option<Pages>>,
    ready: AtomicBool,
    /// Where in its buffer it starts. `None` for an image.
    offset: Option<usize>,
    /// The object's count of commands, with the map.
    uses: u64,
    site: Site,
}

impl Mapping {
    fn span(&self) -> Span {
        self.shape.shifted(self.given).span()
    }

    fn deliver(&self) {
        // SAFETY: the map has completed, and `given` is ours until the program can see that.
        unsafe {
            if self.intent == MapIntent::Overwrite && may(Freedom::JunkBuffers) {
                host_memory::fill_with_junk(self.shape.shifted(self.given), choices::junk());
            } else {
                host_memory::copy(self.shape, self.real, self.given);
            }
        }
        self.ready.store(true, SeqCst);
    }

    /// Changes made through a mapping for reading are dropped. A second call does nothing.
    fn take_back(&self) {
        if self.ready.swap(false, SeqCst) && self.intent != MapIntent::Read {
            // SAFETY: the map has completed and the unmap has not started.
            unsafe { host_memory::copy(self.shape, self.given, self.real) };
        }
        let pages = lock(&self.pages).take();
        drop(pages);
    }
}

/// Enqueues a map. `send` makes the real call.
///
/// # Safety
/// As for [`submit`], and `command` is the program's.
pub unsafe fn map(request: Request, command: &Enqueue, send: impl FnOnce(Request) -> Sent) -> Sent {
    let sent = Cell::new(Sent::default());
    let enqueue = |request| {
        sent.set(send(request));
        sent.get().status
    };
    let describe = |effects: &mut Effects| {
        let (work, Sent { mapped: real, pitches, .. }) = (command.work(), sent.get());
        // SAFETY: the driver has accepted the command, so its image is alive too.
        let (handle, intent, shape, offset) = unsafe {
            commands::describe(effects, work);
            match work {
                Work::Map { target: Target::Buffer(buffer, bytes), intent } => {
                    (buffer, intent, Region::linear(0, bytes.len()), Some(bytes.span().start))
                }
                Work::Map { target: Target::Pixels { image, size, .. }, intent } => {
                    let shape = facts(image, None).image.map(|layout| layout.bytes(0, [0; 3], size, pitches));
                    (image, intent, shape.unwrap_or_default(), None)
                }
                _ => return,
            }
        };
        let mapped = redirect(effects, handle, intent, real, shape, offset).unwrap_or(real);
        sent.set(Sent { mapped, ..sent.get() });
        effects.borrows(shape.shifted(mapped).span());
    };
    // SAFETY: the contract is the same.
    match unsafe { submit(request, None, enqueue, describe) } {
        CL_SUCCESS => sent.get(),
        status => status.into(),
    }
}

/// Gives the address that the program gets in place of `real`, if any.
fn redirect(
    effects: &mut Effects,
    handle: usize,
    intent: MapIntent,
    real: usize,
    shape: Region,
    offset: Option<usize>,
) -> Option<usize> {
    let memory = MEMORIES.get(handle).filter(|_| real != 0 && host_memory::is_copyable(shape))?;
    let mut pages = None;
    let given = if memory.uses_host_memory() {
        memory.host_address(real)?
    } else if may(Freedom::FreshMaps) && shape.span().end <= LARGEST_JUNK {
        let given = pages.insert(Pages::like(real, shape.span().end)?).start();
        // SAFETY: the pages are new and large enough.
        unsafe { host_memory::fill_with_junk(shape.shifted(given), choices::junk()) };
        given
    } else {
        return None;
    };
    let (pages, ready, site) = (Mutex::new(pages), AtomicBool::new(false), effects.site.clone());
    let mapping =
        Arc::new(Mapping { given, real, shape, intent, pages, ready, offset, uses: memory.uses(), site });
    lock(&memory.mappings).push(mapping.clone());
    effects.after = Some(Box::new(move || mapping.deliver()));
    Some(given)
}

/// Enqueues the unmap of an object. `send` makes the real call, with the driver's own address if it is given one.
///
/// # Safety
/// As for [`submit`].
pub unsafe fn unmap(
    request: Request,
    handle: usize,
    address: usize,
    send: impl FnOnce(Request, Option<usize>) -> Sent,
) -> cl_int {
    let memory = MEMORIES.get(handle);
    let claimed = memory.as_ref().and_then(|memory| {
        let mut mappings = lock(&memory.mappings);
        let at = mappings.iter().position(|mapping| mapping.given == address)?;
        Some((memory, mappings.remove(at)))
    });
    let mapping = claimed.as_ref().map(|(_, mapping)| mapping.clone());
    let real_address = mapping.as_ref().map(|mapping| mapping.real);

    let used_meanwhile = claimed.as_ref().filter(|(memory, mapping)| memory.uses() != mapping.uses);
    // SAFETY: the program's arguments.
    let verify = used_meanwhile.and_then(|(_, mapping)| unsafe { verify(request, handle, mapping) });

    let take_back = mapping.clone().map(|mapping| Box::new(move || mapping.take_back()) as Hook);
    let describe = |effects: &mut Effects| {
        effects.spares_host = true;
        let Some(mapping) = mapping else { return effects.uses(handle) };
        // A transfer that is ordered before the unmap may still use the mapping.
        let idle = mapping.ready.load(SeqCst) && !effects.behind_host && loans::is_idle(&mapping.span());
        effects.uses(handle);
        if idle && used_meanwhile.is_none() {
            mapping.take_back();
        } else {
            effects.before = Some(Box::new(move || mapping.take_back()));
        }
    };
    // SAFETY: the arguments are the program's, with the driver's own address.
    let status = unsafe {
        request.after(verify, |request| {
            submit(request, take_back, |request| send(request, real_address).status, describe)
        })
    };
    if let Some((memory, mapping)) = claimed.filter(|_| status != CL_SUCCESS) {
        lock(&memory.mappings).insert(0, mapping);
    }
    status
}

/// Reads a buffer that is mapped for reading once more before its unmap, and faults if a command has changed it.
///
/// # Safety
/// `unmap` holds the program's arguments, and `mapping` is of `buffer`.
unsafe fn verify(unmap: Request, buffer: usize, mapping: &Arc<Mapping>) -> Option<Event> {
    let offset = mapping.offset.filter(|_| mapping.intent == MapIntent::Read && may(Freedom::Faults))?;
    let mut contents = vec![0u8; mapping.shape.len()];
    let (size, to, mut event) = (contents.len(), contents.as_mut_ptr().cast(), null_mut());
    let mapping = mapping.clone();
    let describe = |effects: &mut Effects| {
        let unmapped = effects.site.clone();
        effects.after = Some(Box::new(move || {
            let held = lock(&mapping.pages);
            // SAFETY: the map has completed, and the unmap, which waits for this read, has not started.
            let seen = || unsafe { std::slice::from_raw_parts(mapping.given as *const u8, size) };
            if mapping.ready.load(SeqCst) && contents != seen() {
                let message = "a buffer was changed while it was mapped for reading";
                fault(
                    Finding::new(Rule::UseWhileMapped, Severity::Error, message)
                        .site(mapping.site.clone().labelled("mapped here"))
                        .site(unmapped.labelled("unmapped only here"))
                        .fix(
                            "unmap it before any command writes to it, and write nothing through the mapping",
                        ),
                );
            }
            drop(held);
        }));
    };
    // SAFETY: the buffer is mapped, and so alive. The hook owns the destination until the command is retired.
    unsafe {
        let real = |Request { queue, waits, event, .. }| {
            DRIVER.clEnqueueReadBuffer(
                queue,
                buffer as _,
                CL_FALSE,
                offset,
                size,
                to,
                waits.count,
                waits.events,
                event,
            )
        };
        let status = submit(Request { event: &raw mut event, ..unmap }, None, real, describe);
        (status == CL_SUCCESS).then(|| Event::adopt(event))
    }
}
