//! Copies the memory of a launch as the launch will find it, through the program's own queue.

use std::ptr::null_mut;
use std::sync::Mutex;

use clinch_model::command::Command;
use clinch_model::judge::{Completion, Plan, Source};
use clinch_model::trial::{Argument, Form, Spares};
use clinch_sys::*;

use super::Failure;
use crate::cl::arrays::WaitList;
use crate::cl::driver::{DRIVER, QueueFacts, query, status_of};
use crate::os::memory;

/// Copies that were given up. The driver may still write them, until their events have ended.
static ABANDONED: Mutex<Vec<(usize, Vec<u8>)>> = Mutex::new(Vec::new());

static SPARES: Mutex<Spares> = Mutex::new(Spares::EMPTY);

const HUGE_PAGE: usize = 2 << 20;

const WAITING: &str = "an earlier command has run for very long, and may be waiting for the host";

/// The bytes of each block. This also fills in what the plan leaves open. `complete` waits for the event of a copy.
///
/// # Safety
/// The objects of `command` and `plan` are alive.
pub unsafe fn take(
    command: &Command,
    queue: &QueueFacts,
    plan: &mut Plan,
    complete: impl Fn(usize) -> Completion,
) -> Result<Vec<Vec<u8>>, Failure> {
    // SAFETY: the objects are alive, and each copy is kept until its event has ended.
    unsafe {
        if is_still_waiting() {
            return Err(Failure::once(WAITING));
        }
        for &(sampler, index) in &plan.samplers {
            let names = [CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE];
            plan.launch.arguments[index] =
                Argument::Sampler(names.map(|name| query!(clGetSamplerInfo(sampler), name).unwrap_or(0)));
        }
        let mut contents = Vec::new();
        for (&source, block) in plan.sources.iter().zip(&mut plan.launch.blocks) {
            if let Source::Image(image, layout) = source {
                block.form = image_form(image, layout.size)
                    .ok_or(Failure::for_good("it has an image over a buffer"))?;
            }
            let spare = SPARES.lock().ok().and_then(|mut spares| spares.take(block.size));
            let mut bytes = spare
                .or_else(|| zeros(block.size))
                .ok_or(Failure::once("there is no room for copies of its memory"))?;
            let event =
                Reader { queue: command.queue as _, facts: queue, waits: WaitList::of(command.waits) }
                    .read(source, &mut bytes)?;
            let completion = complete(event);
            if completion != Completion::Yes {
                ABANDONED.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push((event, bytes));
                return Err(Failure::once(if completion == Completion::TimedOut {
                    WAITING
                } else {
                    "its memory could not be copied at once"
                }));
            }
            // Only a wait makes the bytes visible to the host.
            DRIVER.clWaitForEvents(1, &(event as cl_event));
            DRIVER.clReleaseEvent(event as _);
            contents.push(bytes);
        }
        if has_stored_pointers(plan, &contents) {
            return Err(Failure::once(
                "it may compare or follow pointers that it finds in memory, which would not lead into the copies",
            ));
        }
        Ok(contents)
    }
}

/// Takes back what [`take`] gave.
pub fn recycle(contents: Vec<Vec<u8>>) {
    if let Ok(mut spares) = SPARES.lock() {
        spares.keep(contents);
    }
}

/// `None` if the process has no room for them, which must not end it.
pub fn zeros(count: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(count).ok()?;
    if count >= HUGE_PAGE {
        memory::prefer_huge_pages(&(bytes.as_ptr() as usize..bytes.as_ptr() as usize + count));
    }
    bytes.resize(count, 0);
    Some(bytes)
}

/// Whether a block or a value has a word that points into one of the launch's allocations, or to its end.
fn has_stored_pointers(plan: &Plan, contents: &[Vec<u8>]) -> bool {
    let values = plan
        .launch
        .arguments
        .iter()
        .filter_map(|it| if let Argument::Bytes(bytes) = it { Some(bytes) } else { None });
    plan.sources.iter().zip(contents).any(|(source, bytes)| {
        let &Source::Pointer { address, .. } = source else { return false };
        let points_there = |word: &[u8; _]| usize::from_ne_bytes(*word).wrapping_sub(address) <= bytes.len();
        contents.iter().chain(values.clone()).any(|bytes| bytes.as_chunks().0.iter().any(points_there))
    })
}

/// Frees the abandoned copies that have ended, and gives whether any is left.
fn is_still_waiting() -> bool {
    let mut abandoned = ABANDONED.lock().map(|mut list| std::mem::take(&mut *list)).unwrap_or_default();
    // SAFETY: the list holds a reference to each event.
    abandoned.retain(|&(event, _)| unsafe {
        let is_pending = status_of(event).is_none_or(|status| status > CL_COMPLETE);
        is_pending || DRIVER.clReleaseEvent(event as _) != CL_SUCCESS
    });
    let is_waiting = !abandoned.is_empty();
    ABANDONED.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).append(&mut abandoned);
    is_waiting
}

/// # Safety
/// `image` is alive.
unsafe fn image_form(image: usize, size: [usize; 3]) -> Option<Form> {
    // SAFETY: the image is alive.
    unsafe {
        let kind = query!(clGetMemObjectInfo(image), CL_MEM_TYPE)
            .filter(|&kind| kind != CL_MEM_OBJECT_IMAGE1D_BUFFER)?;
        let flags: cl_mem_flags = query!(clGetMemObjectInfo(image), CL_MEM_FLAGS)?;
        let format = query!(clGetImageInfo(image), CL_IMAGE_FORMAT)?;
        Some(Form::Image {
            kind,
            format,
            flags: flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY),
            size,
        })
    }
}

/// Enqueues commands that wait for what the launch waits for.
#[derive(Clone, Copy)]
struct Reader<'a> {
    queue: cl_command_queue,
    facts: &'a QueueFacts,
    waits: WaitList,
}

impl Reader<'_> {
    /// Gives the event after which `bytes` is filled.
    ///
    /// # Safety
    /// The objects are alive, and `bytes` has the size of the source and outlives that event.
    unsafe fn read(&self, source: Source, bytes: &mut [u8]) -> Result<usize, Failure> {
        let (Reader { queue, waits: WaitList { count, events }, .. }, mut event) = (*self, null_mut());
        let (to, size, origin) = (bytes.as_mut_ptr().cast(), bytes.len(), [0; 3]);
        // SAFETY: the objects are alive, and there is room at `to`.
        let status = unsafe {
            match source {
                Source::Buffer(object) | Source::Image(object, _) if is_closed_to_host(object) => {
                    self.read_by_copy(source, bytes, &mut event)
                }
                Source::Buffer(buffer) => DRIVER.clEnqueueReadBuffer(
                    queue,
                    buffer as _,
                    CL_FALSE,
                    0,
                    size,
                    to,
                    count,
                    events,
                    &mut event,
                ),
                Source::Image(image, it) => DRIVER.clEnqueueReadImage(
                    queue,
                    image as _,
                    CL_FALSE,
                    origin.as_ptr(),
                    it.size.as_ptr(),
                    0,
                    0,
                    to,
                    count,
                    events,
                    &mut event,
                ),
                Source::Pointer { address, is_usm } => {
                    let copy = if is_usm { self.usm_copier() } else { DRIVER.table().clEnqueueSVMMemcpy };
                    copy.map_or(CL_INVALID_OPERATION, |copy| {
                        copy(queue, CL_FALSE, to, address as _, size, count, events, &mut event)
                    })
                }
            }
        };
        let reason = || format!("reading its memory gave `{}`", status_name(status).unwrap_or("an error"));
        if status == CL_SUCCESS { Ok(event as usize) } else { Err(Failure::once(reason())) }
    }

    /// `clEnqueueMemcpyINTEL`, which has the type of its counterpart for SVM.
    fn usm_copier(&self) -> Option<signature::clEnqueueSVMMemcpy> {
        // SAFETY: the queue keeps its device alive, and the address is null or that of the function.
        unsafe {
            let platform: usize = query!(clGetDeviceInfo(self.facts.device), CL_DEVICE_PLATFORM)?;
            let address = DRIVER
                .clGetExtensionFunctionAddressForPlatform(platform as _, c"clEnqueueMemcpyINTEL".as_ptr());
            std::mem::transmute::<*mut c_void, Option<signature::clEnqueueSVMMemcpy>>(address)
        }
    }

    /// Reads through a temporary buffer.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    unsafe fn read_by_copy(&self, source: Source, bytes: &mut [u8], event: &mut cl_event) -> cl_int {
        let (Reader { queue, waits: WaitList { count, events }, .. }, size) = (*self, bytes.len());
        let (mut status, mut copied) = (CL_SUCCESS, null_mut());
        // SAFETY: the objects are alive, and the commands keep the temporary ones alive.
        unsafe {
            let buffer = DRIVER.clCreateBuffer(
                self.facts.context as _,
                CL_MEM_READ_WRITE,
                size,
                null_mut(),
                &mut status,
            );
            status = match source {
                _ if buffer.is_null() => return status,
                Source::Image(image, it) => DRIVER.clEnqueueCopyImageToBuffer(
                    queue,
                    image as _,
                    buffer,
                    [0; 3].as_ptr(),
                    it.size.as_ptr(),
                    0,
                    count,
                    events,
                    &mut copied,
                ),
                Source::Buffer(from) => DRIVER.clEnqueueCopyBuffer(
                    queue,
                    from as _,
                    buffer,
                    0,
                    0,
                    size,
                    count,
                    events,
                    &mut copied,
                ),
                Source::Pointer { .. } => CL_INVALID_MEM_OBJECT,
            };
            if status == CL_SUCCESS {
                status = DRIVER.clEnqueueReadBuffer(
                    queue,
                    buffer,
                    CL_FALSE,
                    0,
                    size,
                    bytes.as_mut_ptr().cast(),
                    1,
                    &copied,
                    event,
                );
                DRIVER.clReleaseEvent(copied);
            }
            DRIVER.clReleaseMemObject(buffer);
        }
        status
    }
}

/// # Safety
/// `object` is alive.
unsafe fn is_closed_to_host(object: usize) -> bool {
    // SAFETY: the object is alive.
    let flags: Option<cl_mem_flags> = unsafe { query!(clGetMemObjectInfo(object), CL_MEM_FLAGS) };
    flags.is_some_and(|flags| flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY) != 0)
}
