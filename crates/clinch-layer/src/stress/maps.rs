//! Mappings. The program gets other memory than the driver's, filled when the map completes and read back when
//! the unmap starts.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use clinch_model::region::{Region, Span};
use clinch_model::stress::Freedom;
use clinch_model::{Finding, Rule, Severity, Site};
use clinch_sys::*;

use super::driver::{Event, Waits, give, list, real};
use super::engine::Hook;
use super::host::{self, LARGEST_JUNK, Pages};
use super::memory::MEMORIES;
use super::submit::{Effects, Request, submit, submit_with};
use super::transfers::{ImageShape, triple};
use super::{dice, fault, loans, lock, may};

pub struct Mapping {
    /// The address that the program has.
    given: usize,
    /// The one that the driver gave.
    real: usize,
    /// Its rows, counted from either address.
    shape: Region,
    flags: cl_map_flags,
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
            if self.flags & CL_MAP_WRITE_INVALIDATE_REGION != 0 && may(Freedom::JunkBuffers) {
                host::spoil(self.shape.shifted(self.given), dice::junk());
            } else {
                host::copy(self.shape, self.real, self.given);
            }
        }
        self.ready.store(true, SeqCst);
    }

    /// Changes made through a mapping for reading are dropped. A second call does nothing.
    fn take_back(&self) {
        if self.ready.swap(false, SeqCst) && self.flags != CL_MAP_READ {
            // SAFETY: the map has completed and the unmap has not started.
            unsafe { host::copy(self.shape, self.given, self.real) };
        }
        let pages = lock(&self.pages).take();
        drop(pages);
    }
}

pub fn install(table: &mut Table) {
    table.clEnqueueMapBuffer = Some(map_buffer);
    table.clEnqueueMapImage = Some(map_image);
    table.clEnqueueUnmapMemObject = Some(unmap);
}

/// Makes a map call. `map` makes the real one; `layout` then gives the rows, and a buffer's offset.
///
/// # Safety
/// As for [`submit`], and `status` is the program's.
unsafe fn map(
    request: Request,
    (handle, flags): (cl_mem, cl_map_flags),
    status: *mut cl_int,
    map: impl FnOnce(cl_command_queue, Waits, *mut cl_event, *mut cl_int) -> *mut c_void,
    layout: impl FnOnce() -> (Region, Option<usize>),
) -> *mut c_void {
    let address = Cell::new(0);
    let enqueue = |queue, waits, event| {
        let mut status = CL_SUCCESS;
        address.set(map(queue, waits, event, &raw mut status) as usize);
        status
    };
    let describe = |effects: &mut Effects| {
        let (real, (shape, offset)) = (address.get(), layout());
        effects.uses(handle);
        if let Some(given) = redirect(effects, handle, flags, real, shape, offset) {
            address.set(given);
        }
        effects.borrows(shape.shifted(address.get()).span());
    };
    // SAFETY: the caller's promise.
    unsafe {
        let result = submit(request, enqueue, describe);
        give(status, result);
        if result == CL_SUCCESS { address.get() as _ } else { null_mut() }
    }
}

/// Gives the address that the program gets in place of `real`, if any.
fn redirect(
    effects: &mut Effects,
    handle: cl_mem,
    flags: cl_map_flags,
    real: usize,
    shape: Region,
    offset: Option<usize>,
) -> Option<usize> {
    let memory = MEMORIES.get(handle).filter(|_| real != 0 && host::is_copyable(shape))?;
    let mut pages = None;
    let given = if memory.uses_host_memory() {
        memory.host_address(real)?
    } else if may(Freedom::FreshMaps) && shape.span().end <= LARGEST_JUNK {
        let given = pages.insert(Pages::like(real, shape.span().end)?).start();
        // SAFETY: the pages are new and large enough.
        unsafe { host::spoil(shape.shifted(given), dice::junk()) };
        given
    } else {
        return None;
    };
    let (pages, ready, site) = (Mutex::new(pages), AtomicBool::new(false), effects.site.clone());
    let mapping =
        Arc::new(Mapping { given, real, shape, flags, pages, ready, offset, uses: memory.uses(), site });
    lock(&memory.mappings).push(mapping.clone());
    effects.after = Some(Box::new(move || mapping.deliver()));
    Some(given)
}

unsafe extern "system" fn map_buffer(
    queue: cl_command_queue,
    buffer: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
    offset: usize,
    size: usize,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
    status: *mut cl_int,
) -> *mut c_void {
    let request = Request::new("clEnqueueMapBuffer", queue, count, events, event).blocking(blocking);
    // SAFETY: the program's arguments.
    unsafe {
        let real = |queue, Waits { count, events }, event, status| {
            real!(clEnqueueMapBuffer)(
                queue, buffer, CL_FALSE, flags, offset, size, count, events, event, status,
            )
        };
        map(request, (buffer, flags), status, real, || (Region::linear(0, size), Some(offset)))
    }
}

unsafe extern "system" fn map_image(
    queue: cl_command_queue,
    image: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
    origin: *const usize,
    size: *const usize,
    row_pitch: *mut usize,
    slice_pitch: *mut usize,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
    status: *mut cl_int,
) -> *mut c_void {
    let request = Request::new("clEnqueueMapImage", queue, count, events, event).blocking(blocking);
    // SAFETY: the program's arguments, of which the driver has checked the image and set the pitches.
    unsafe {
        let real = |queue, Waits { count, events }, event, status| {
            real!(clEnqueueMapImage)(
                queue,
                image,
                CL_FALSE,
                flags,
                origin,
                size,
                row_pitch,
                slice_pitch,
                count,
                events,
                event,
                status,
            )
        };
        let layout = || {
            let pitches = [row_pitch, slice_pitch].map(|pitch| pitch.as_ref().copied().unwrap_or(0));
            (ImageShape::of(image).map(|shape| shape.rows(triple(size), pitches)).unwrap_or_default(), None)
        };
        map(request, (image, flags), status, real, layout)
    }
}

unsafe extern "system" fn unmap(
    queue: cl_command_queue,
    handle: cl_mem,
    address: *mut c_void,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    let mut request = Request::new("clEnqueueUnmapMemObject", queue, count, events, event);
    let memory = MEMORIES.get(handle);
    let claimed = memory.as_ref().and_then(|memory| {
        let mut mappings = lock(&memory.mappings);
        let at = mappings.iter().position(|mapping| mapping.given == address as usize)?;
        Some((memory, mappings.remove(at)))
    });
    let mapping = claimed.as_ref().map(|(_, mapping)| mapping.clone());
    let real_address = mapping.as_ref().map_or(address, |mapping| mapping.real as _);

    let used_meanwhile = claimed.as_ref().filter(|(memory, mapping)| memory.uses() != mapping.uses);
    // SAFETY: the program's arguments.
    let audit = used_meanwhile.and_then(|(_, mapping)| unsafe { audit(request, handle, mapping) });
    // SAFETY: as above. The list is well formed, or the audit would have been refused.
    let with_audit =
        audit.as_ref().map(|audit| [unsafe { list(events.cast(), count) }, &[audit.handle()]].concat());
    request.waits = with_audit.as_deref().map_or(request.waits, Waits::of);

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
    // SAFETY: the program's arguments, with the driver's own address.
    let status = unsafe {
        let real = |queue, Waits { count, events }, event| {
            real!(clEnqueueUnmapMemObject)(queue, handle, real_address, count, events, event)
        };
        submit_with(request, take_back, real, describe)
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
unsafe fn audit(unmap: Request, buffer: cl_mem, mapping: &Arc<Mapping>) -> Option<Event> {
    let offset = mapping.offset.filter(|_| mapping.flags == CL_MAP_READ && may(Freedom::Faults))?;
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
    // SAFETY: the caller's promise. The hook owns the destination until the command is retired.
    unsafe {
        let real = |queue, Waits { count, events }, event| {
            real!(clEnqueueReadBuffer)(queue, buffer, CL_FALSE, offset, size, to, count, events, event)
        };
        let status = submit(Request { event: &raw mut event, ..unmap }, real, describe);
        (status == CL_SUCCESS).then(|| Event::adopt(event))
    }
}
