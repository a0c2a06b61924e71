//! One run of a kernel, on fresh copies of its blocks.

use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use clinch_model::command::Grid;
use clinch_model::trial::{Argument, Block, Form, Launch, Overrun};
use clinch_sys::*;

use crate::binding::{Bound, Method};
use crate::cl::{self, Object, Result, call, create, function};
use crate::deadline;
use crate::device::Device;
use crate::limits::{ALIGNMENT, LONGEST_COMPILE, LONGEST_STEP, MARGIN, STACK, TICK};
use crate::pages::{self, Pages, page_size};

/// The junk that one block gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Junk {
    /// For the margin before it, and for that after it.
    pub margins: [u8; 2],
    /// For its junked bytes. With `None` they keep what the program has there.
    pub inside: Option<u8>,
}

/// Which end of each block touches an inaccessible page, where a kernel works in place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Start,
    End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Completed,
    /// The driver found the sizes of the launch invalid.
    Refused,
    Crashed,
    TimedOut,
}

pub struct Run {
    pub ending: Ending,
    pub took: Duration,
    /// Each block as the kernel left it. They are freed only if it has ended, since it may still use them otherwise.
    blocks: mem::ManuallyDrop<Vec<Pages>>,
}

impl Drop for Run {
    fn drop(&mut self) {
        if matches!(self.ending, Ending::Completed | Ending::Refused) {
            self.blocks.clear();
            self.blocks.shrink_to_fit();
        }
    }
}

impl Run {
    pub fn pages(&self, block: usize) -> &Pages {
        &self.blocks[block]
    }

    /// The gravest access to each block's margins.
    pub fn overruns(&self) -> impl Iterator<Item = (usize, Overrun)> {
        let of = |pages: &Pages| {
            let write = |is_before| {
                Some(Overrun { writes: true, is_before, bytes: Some(pages.changed_margin(is_before)?) })
            };
            let read = |is_before| {
                let offset = pages.nearest_fault(is_before)?;
                Some(Overrun { writes: false, is_before, bytes: Some(offset..offset + 1) })
            };
            write(false).or_else(|| write(true)).or_else(|| read(false)).or_else(|| read(true))
        };
        self.blocks.iter().map(of).enumerate().filter_map(|(block, overrun)| Some((block, overrun?)))
    }
}

/// A launch that can be run any number of times.
pub struct Runner<'a> {
    pub device: &'a Device,
    /// It is alive, and no other thread uses it.
    pub kernel: cl_kernel,
    pub launch: &'a Launch,
    /// The bytes of each block, as the program has them.
    pub contents: &'a [Vec<u8>],
}

impl Runner<'_> {
    /// Whether the kernel works on this block's own pages.
    pub fn is_in_place(&self, block: &Block) -> bool {
        self.device.method.is_in_place() && !matches!(block.form, Form::Image { .. })
    }

    /// The accessible bytes before and after a block.
    pub fn margins(&self, block: &Block, placement: Placement) -> [usize; 2] {
        if self.is_in_place(block) {
            // An element's size is a multiple of its alignment.
            let natural = (1 << block.element.trailing_zeros()).min(ALIGNMENT);
            let length =
                block.size.next_multiple_of(if self.launch.needs_alignment { ALIGNMENT } else { natural });
            return [
                if placement == Placement::End { length.next_multiple_of(page_size()) - length } else { 0 },
                0,
            ];
        }
        let margin =
            (block.size / 16).clamp(*MARGIN.start(), *MARGIN.end()).next_multiple_of(*MARGIN.start());
        match block.form {
            Form::Image { .. } => [0; 2],
            Form::Buffer if self.device.method == Method::Buffers => [0, margin],
            _ => [margin; 2],
        }
    }

    pub fn run(&self, junk: &[Junk], placement: Placement, limit: Duration) -> Result<Run> {
        let mut blocks = Vec::new();
        for ((block, bytes), junk) in self.launch.blocks.iter().zip(self.contents).zip(junk) {
            let mut pages =
                Pages::new(bytes, self.margins(block, placement), junk.margins, self.is_in_place(block))?;
            for span in block.junked.as_slice() {
                junk.inside.into_iter().for_each(|junk| pages.bytes_mut()[span.clone()].fill(junk));
            }
            blocks.push(pages);
        }
        let bind =
            |(block, pages): (&Block, _)| Bound::new(self.device, self.device.method, block.form, pages);
        let mut bound = self.launch.blocks.iter().zip(&blocks).map(bind).collect::<Result<Vec<_>>>()?;
        let samplers = self.set_arguments(&mut bound)?;
        let in_place: Vec<_> =
            blocks.iter().zip(&bound).filter(|(_, it)| it.is_in_place()).map(|it| it.0).collect();
        let (began, mut ending) = (Instant::now(), Ok(Ending::Completed));
        // SAFETY: a `Run` that has not completed never frees its blocks, and moving the vector does not move them.
        unsafe {
            pages::watching(&in_place, || {
                ending = self.launch_and_wait(limit);
                !matches!(ending, Ok(Ending::Crashed | Ending::TimedOut))
            });
        }
        let ending = ending?;
        if matches!(ending, Ending::Completed | Ending::Refused) {
            bound.iter().try_for_each(Bound::fetch)?;
            drop(bound);
        } else {
            mem::forget((bound, samplers));
        }
        Ok(Run { ending, took: began.elapsed(), blocks: mem::ManuallyDrop::new(blocks) })
    }

    /// Gives the samplers that it made.
    fn set_arguments(&self, bound: &mut [Bound]) -> Result<Vec<Object>> {
        let (kernel, context, mut samplers) = (self.kernel, self.device.context.handle(), Vec::new());
        for (index, argument) in (0..).zip(&self.launch.arguments) {
            // SAFETY: the kernel and the context are alive, and each value has the size that is passed.
            unsafe {
                match *argument {
                    Argument::Bytes(ref bytes) => {
                        call!(clSetKernelArg(kernel, index, bytes.len(), bytes.as_ptr().cast()))
                    }
                    Argument::Absent(size) => call!(clSetKernelArg(kernel, index, size, null())),
                    Argument::Memory { block, offset } => bound[block].give(kernel, index, offset),
                    Argument::Sampler([normalized, addressing, filter]) => {
                        let sampler = create!(
                            clCreateSampler(context, normalized, addressing, filter),
                            clReleaseSampler
                        )?;
                        let handle = sampler.handle();
                        samplers.push(sampler);
                        call!(clSetKernelArg(
                            kernel,
                            index,
                            size_of::<cl_sampler>(),
                            (&raw const handle).cast()
                        ))
                    }
                }
            }?;
        }
        Ok(samplers)
    }

    /// The launch is made on another thread, since some drivers run the kernel inside the call. An error means that the
    /// kernel never began.
    fn launch_and_wait(&self, limit: Duration) -> Result<Ending> {
        let (kernel, queue, grid) =
            (self.kernel as usize, self.device.queue.handle() as usize, self.launch.grid);
        let (about, release) = (function!(clGetEventInfo), function!(clReleaseEvent));
        let ((enqueued, event), (ended, end)) = (mpsc::channel(), mpsc::channel());
        // SAFETY: the kernel and the queue live until the kernel ends, or else until the process does.
        let work = move || ended.send(unsafe { launch(queue as _, kernel as _, grid, enqueued) });
        thread::Builder::new().stack_size(STACK).spawn(work).map_err(|error| error.to_string())?;
        let (began, mut running_since, mut known) = (Instant::now(), Instant::now(), None);
        let ending = loop {
            deadline::set(Some(LONGEST_STEP));
            let result = end.recv_timeout(TICK);
            known = known.or(event.try_recv().ok());
            match result {
                Ok(result) => break result?,
                _ if pages::is_stopped() => return Ok(Ending::Crashed),
                _ if running_since.elapsed() > limit => return Ok(Ending::TimedOut),
                _ => {}
            }
            // SAFETY: the event is released only below.
            let status =
                known.map(|event| unsafe { cl::value(about, event as _, CL_EVENT_COMMAND_EXECUTION_STATUS) });
            if self.device.is_cpu && status > Some(CL_RUNNING) && began.elapsed() < LONGEST_COMPILE {
                running_since = Instant::now();
            }
        };
        // SAFETY: this is the reference that the launch gave.
        known.into_iter().for_each(|event| _ = unsafe { release(event as _) });
        Ok(ending)
    }
}

/// Launches, sends the event, and waits.
///
/// # Safety
/// `queue` and `kernel` are alive.
unsafe fn launch(
    queue: cl_command_queue,
    kernel: cl_kernel,
    grid: Grid,
    enqueued: mpsc::Sender<usize>,
) -> Result<Ending> {
    let (local, mut event) = (grid.local.as_ref().map_or(null(), |local| local.as_ptr()), null_mut());
    let (dimensions, offset, global) = (grid.dimensions.into(), grid.offset.as_ptr(), grid.global.as_ptr());
    // SAFETY: the objects are alive, and each array has three sizes.
    unsafe {
        let wait = function!(clWaitForEvents);
        match function!(clEnqueueNDRangeKernel)(
            queue,
            kernel,
            dimensions,
            offset,
            global,
            local,
            0,
            null(),
            &mut event,
        ) {
            CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE | CL_INVALID_GLOBAL_WORK_SIZE => {
                return Ok(Ending::Refused);
            }
            status => cl::succeeded("clEnqueueNDRangeKernel", status)?,
        }
        let _ = enqueued.send(event as usize);
        Ok(if wait(1, &event) == CL_SUCCESS { Ending::Completed } else { Ending::Crashed })
    }
}
