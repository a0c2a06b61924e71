//! `cl_khr_command_buffer`: commands that are recorded once and then enqueued together, any number of times.
//!
//! Version 0.9.5 gave every function that records a command a parameter `properties`, which before only the launch
//! had. So their arguments are taken as plain words, and read as the device's version says.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Mutex, MutexGuard, PoisonError};

use clinch_model::command::{Change, Work, WorkKind};
use clinch_model::region::Region;
use clinch_sys::*;

use super::arrays::{WaitList, words};
use super::commands::{Pointer, Sizes, Source, buffer_pixels, bytes, grid, pixels, pointed, rows};
use super::driver::{QueueFacts, query_bytes};
use super::extensions::{Arguments, by_name, call_with, extension, real};
use super::{Enqueue, Unknown, mode};

/// What is known of a command buffer that was made for one queue.
#[derive(Clone, Copy)]
struct Facts {
    queue: usize,
    /// Whether its commands are recorded with `properties`. `None` if its version is not known.
    has_properties: Option<bool>,
    references: usize,
}

fn known() -> MutexGuard<'static, BTreeMap<usize, Facts>> {
    static KNOWN: Mutex<BTreeMap<usize, Facts>> = Mutex::new(BTreeMap::new());
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Declares the functions that record a command. A row has the parameters between the properties and the wait list,
/// and then the [`Work`] that they stand for.
macro_rules! recorders {
    ($($name:ident($($parameter:ident: $type:ty),*) => $work:expr;)*) => {
        /// The work of a call that the driver has accepted, given its words from the first of those parameters on.
        ///
        /// # Safety
        /// `words` gives the program's arguments of the function `name`.
        unsafe fn work_of<'a>(name: &str, words: &mut impl Iterator<Item = usize>) -> Option<Work<'a>> {
            // SAFETY: the driver has just read the same arrays.
            unsafe {
                match name {
                    $(stringify!($name) => {
                        $(#[allow(unused_variables, reason = "each parameter takes a word")]
                        let $parameter = words.next()? as $type;)*
                        Some($work)
                    })*
                    _ => None,
                }
            }
        }
    };
}

recorders! {
    clCommandBarrierWithWaitListKHR() => Work::Barrier;
    clCommandNDRangeKernelKHR(kernel: usize, dimensions: cl_uint, offset: Sizes, global: Sizes, local: Sizes)
        => Work::Launch { kernel, grid: grid(dimensions, offset, global, local) };
    clCommandCopyBufferKHR(from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize, size: usize)
        => Work::Copy { from: bytes(from, from_offset, size), to: bytes(to, to_offset, size) };
    clCommandCopyBufferRectKHR(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, size: Sizes,
        from_row: usize, from_slice: usize, to_row: usize, to_slice: usize)
        => Work::Copy { from: rows(from, from_origin, size, [from_row, from_slice]), to: rows(to, to_origin, size, [to_row, to_slice]) };
    clCommandCopyImageKHR(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, size: Sizes)
        => Work::Copy { from: pixels(from, from_origin, size), to: pixels(to, to_origin, size) };
    clCommandCopyImageToBufferKHR(image: cl_mem, buffer: cl_mem, origin: Sizes, size: Sizes, offset: usize)
        => Work::Copy { from: pixels(image, origin, size), to: buffer_pixels(buffer, offset, image, size) };
    clCommandCopyBufferToImageKHR(buffer: cl_mem, image: cl_mem, offset: usize, origin: Sizes, size: Sizes)
        => Work::Copy { from: buffer_pixels(buffer, offset, image, size), to: pixels(image, origin, size) };
    clCommandFillBufferKHR(buffer: cl_mem, pattern: usize, pattern_size: usize, offset: usize, size: usize)
        => Work::Fill { target: bytes(buffer, offset, size), pattern: Region::linear(pattern, pattern_size) };
    clCommandFillImageKHR(image: cl_mem, colour: usize, origin: Sizes, size: Sizes)
        => Work::Fill { target: pixels(image, origin, size), pattern: Region::linear(colour, size_of::<f32>()) };
    clCommandSVMMemcpyKHR(to: Pointer, from: Source, size: usize)
        => Work::Copy { from: pointed(from, size), to: pointed(to, size) };
    clCommandSVMMemFillKHR(to: Pointer, pattern: usize, pattern_size: usize, size: usize)
        => Work::Fill { target: pointed(to, size), pattern: Region::linear(pattern, pattern_size) };
}

/// The function that stands in for the extension's function of this name, unless that [`records`].
pub fn find(name: &str) -> Option<usize> {
    by_name!(name: clCreateCommandBufferKHR clRemapCommandBufferKHR clFinalizeCommandBufferKHR clRetainCommandBufferKHR
        clReleaseCommandBufferKHR clEnqueueCommandBufferKHR)
}

/// Whether the function of this name adds or changes commands of the command buffer that is its first argument.
pub fn records(name: &str) -> bool {
    name.starts_with("clCommand") || name.starts_with("clUpdateMutableCommands")
}

/// Stands in for every function that [`records`].
///
/// # Safety
/// The arguments are the program's, for the driver's function of this name, whose thunk this thread has just entered.
pub unsafe fn record(name: &str, arguments: Arguments) -> cl_int {
    // SAFETY: the arguments are the program's, and are read only once the driver has accepted them.
    unsafe {
        let (status, buffer) = (call_with(real(), arguments) as cl_int, arguments[0]);
        if status != CL_SUCCESS {
            return status;
        }
        let has_properties = known().get(&buffer).and_then(|facts| facts.has_properties);
        let change = has_properties.and_then(|has_properties| recorded(name, arguments, has_properties));
        mode().change(buffer, change.unwrap_or(Change::Unknown), &mut || status)
    }
}

/// # Safety
/// The driver has accepted these arguments of the function `name`.
unsafe fn recorded<'a>(name: &str, arguments: Arguments, has_properties: bool) -> Option<Change<'a>> {
    // The command buffer and a queue come first.
    let mut words = arguments.into_iter().skip(2);
    if name == "clCommandNDRangeKernelKHR" {
        words.next();
    } else if has_properties {
        // No property is defined for these. So this is a new one, or a driver that misstates its version.
        // SAFETY: either way it is null or points to a word: the end of a list, or the start of an object.
        let first = unsafe { (words.next()? as *const cl_ulong).as_ref() };
        if first.is_some_and(|&name| name != 0) {
            return None;
        }
    }
    // SAFETY: the words are the program's arguments, and the driver has read the list and stored the sync point.
    unsafe {
        let work = work_of(name, &mut words)?;
        let (count, list, sync_point) =
            (words.next()? as cl_uint, words.next()? as *const u32, words.next()? as *const u32);
        let waits = if list.is_null() { &[] } else { std::slice::from_raw_parts(list, count as usize) };
        Some(Change::Recorded { work, waits, sync_point: sync_point.as_ref().copied() })
    }
}

/// Whether the device of this queue takes `properties`. `None` if its version of the extension is not known.
///
/// # Safety
/// `queue` is alive.
unsafe fn has_properties(queue: usize) -> Option<bool> {
    // SAFETY: the queue is alive, and keeps its device alive.
    let list = unsafe {
        let device = QueueFacts::of(queue)?.device;
        query_bytes!(clGetDeviceInfo(device), CL_DEVICE_EXTENSIONS_WITH_VERSION)
    };
    let mut entries = list.chunks_exact(size_of::<cl_name_version>()).filter_map(<[u8]>::split_first_chunk);
    let (version, _) = entries.find(|(_, name)| name.starts_with(b"cl_khr_command_buffer\0"))?;
    let version = cl_version::from_ne_bytes(*version);
    match (version_major(version), version_minor(version), version_patch(version)) {
        (0, 9, ..=4) => Some(false),
        (0, 9, ..=8) | (1, 0, _) => Some(true),
        _ => None,
    }
}

/// # Safety
/// `buffer` is null, or the driver has just made it for these queues.
unsafe fn created(buffer: usize, queues: &[usize]) -> usize {
    let queue = if let &[queue] = queues { Some(queue) } else { None };
    if buffer != 0 {
        // SAFETY: the driver has accepted the queue.
        let has_properties = queue.and_then(|queue| unsafe { has_properties(queue) });
        let facts = queue.map(|queue| Facts { queue, has_properties, references: 1 });
        known().remove(&buffer);
        known().extend(facts.map(|facts| (buffer, facts)));
        // SAFETY: the command buffer is new.
        unsafe { mode().change(buffer, Change::Created { queue }, &mut || CL_SUCCESS) };
    }
    buffer
}

unsafe extern "system" fn clCreateCommandBufferKHR(
    length: cl_uint,
    queues: *const cl_command_queue,
    properties: *const cl_ulong,
    status: *mut cl_int,
) -> usize {
    // SAFETY: the arguments are the program's, for the driver's function of this type.
    unsafe {
        let real: unsafe extern "system" fn(_, _, _, _) -> usize = extension!(clCreateCommandBufferKHR);
        let buffer = real(length, queues, properties, status);
        created(buffer, words(queues, if buffer == 0 { 0 } else { length }))
    }
}

unsafe extern "system" fn clRemapCommandBufferKHR(
    original: usize,
    automatic: cl_bool,
    length: cl_uint,
    queues: *const cl_command_queue,
    count: cl_uint,
    handles: *const usize,
    new_handles: *mut usize,
    status: *mut cl_int,
) -> usize {
    // SAFETY: the arguments are the program's, for the driver's function of this type.
    unsafe {
        let real: unsafe extern "system" fn(_, _, _, _, _, _, _, _) -> usize =
            extension!(clRemapCommandBufferKHR);
        let buffer = real(original, automatic, length, queues, count, handles, new_handles, status);
        if buffer != 0 {
            mode().change(created(buffer, words(queues, length)), Change::Unknown, &mut || CL_SUCCESS);
        }
        buffer
    }
}

/// # Safety
/// The program has just called the function that takes only `buffer` and makes this change.
unsafe fn change(buffer: usize, change: Change) -> cl_int {
    // SAFETY: the argument is the program's, for the driver's function of this type.
    unsafe {
        let real: unsafe extern "system" fn(_) -> cl_int = extension!(change);
        mode().change(buffer, change, &mut || real(buffer))
    }
}

unsafe extern "system" fn clFinalizeCommandBufferKHR(buffer: usize) -> cl_int {
    // SAFETY: the argument is the program's.
    unsafe { change(buffer, Change::Finalize) }
}

unsafe extern "system" fn clRetainCommandBufferKHR(buffer: usize) -> cl_int {
    known().entry(buffer).and_modify(|facts| facts.references += 1);
    // SAFETY: the argument is the program's.
    unsafe { change(buffer, Change::Retain) }
}

unsafe extern "system" fn clReleaseCommandBufferKHR(buffer: usize) -> cl_int {
    if let Entry::Occupied(mut facts) = known().entry(buffer) {
        facts.get_mut().references -= 1;
        if facts.get().references == 0 {
            facts.remove();
        }
    }
    // SAFETY: the argument is the program's.
    unsafe { change(buffer, Change::Release) }
}

unsafe extern "system" fn clEnqueueCommandBufferKHR(
    length: cl_uint,
    queues: *const cl_command_queue,
    buffer: usize,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    // SAFETY: the arguments are the program's, or what a mode has put in their place, for a function of this type.
    unsafe {
        let real: unsafe extern "system" fn(_, _, _, _, _, _) -> cl_int =
            extension!(clEnqueueCommandBufferKHR);
        let recorded = known().get(&buffer).map(|facts| facts.queue);
        let queue = match (words(queues, length), recorded) {
            (&[queue], _) | (&[], Some(queue)) => queue as cl_command_queue,
            _ => {
                // If the program has released it, a mode may want to say so.
                mode().change(buffer, Change::Unknown, &mut || CL_SUCCESS);
                mode().unknown(Unknown::Command);
                return real(length, queues, buffer, count, events, event);
            }
        };
        let work = || Work::Replay { buffer };
        let command = Enqueue::new(queue, WaitList { count, events }, event, WorkKind::Replay, &work);
        let mut send = |Enqueue { waits, event, .. }: Enqueue| {
            real(length, queues, buffer, waits.count, waits.events, event).into()
        };
        mode().enqueue(command, &mut send).status
    }
}
