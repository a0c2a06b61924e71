//! The `opencl3` crate, whose every command comes with an event.

use super::Peer;
use crate::{
    plain_c,
    work::{FRAME, WARP},
};
use anyhow::{Result, anyhow};
use opencl3::{
    command_queue::CommandQueue,
    context::Context,
    device::Device,
    event::Event,
    kernel::Kernel,
    memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR, ClMem},
    program::Program,
    types::{CL_BLOCKING, CL_NON_BLOCKING, cl_event},
};
use std::ptr;

pub struct Opencl3 {
    context: Context,
    up: CommandQueue,
    compute: CommandQueue,
    down: CommandQueue,
    add: Kernel,
}

impl Opencl3 {
    pub fn open(gpu: &clinch::Context) -> Result<Self> {
        let context = Context::from_device(&Device::new(gpu.lend([], |handles, []| handles.device)?))?;
        let program = Program::create_and_build_from_source(&context, plain_c::kernels(), "")
            .map_err(|log| anyhow!(log))?;
        #[allow(deprecated, reason = "this is the form that OpenCL 1.2 has")]
        let queue = || CommandQueue::create_default(&context, 0);
        Ok(Self {
            up: queue()?,
            compute: queue()?,
            down: queue()?,
            add: Kernel::create(&program, "add")?,
            context,
        })
    }

    /// The first argument must be a buffer of at least `items`.
    fn add(&self, items: usize, amount: i32, after: &[cl_event]) -> Result<Event> {
        // SAFETY: the second argument is an `int`, and a work item changes its own element.
        unsafe {
            self.add.set_arg(1, &amount)?;
            Ok(self.compute.enqueue_nd_range_kernel(
                self.add.get(),
                1,
                ptr::null(),
                &items,
                ptr::null(),
                after,
            )?)
        }
    }
}

impl Peer for Opencl3 {
    type Buffer = Buffer<i32>;
    type Event = Event;

    fn buffer(&self, data: &[i32]) -> Result<Buffer<i32>> {
        // SAFETY: the driver only reads `data`, during the call.
        Ok(unsafe {
            Buffer::create(&self.context, CL_MEM_COPY_HOST_PTR, data.len(), data.as_ptr().cast_mut().cast())
        }?)
    }

    fn read(&self, buffer: &Buffer<i32>, data: &mut [i32]) -> Result<()> {
        // SAFETY: the read blocks.
        unsafe { self.compute.enqueue_read_buffer(buffer, CL_BLOCKING, 0, data, &[]) }?;
        Ok(())
    }

    fn add_in_turn(&self, buffer: &Buffer<i32>, count: usize) -> Result<()> {
        // SAFETY: the first argument is a buffer.
        unsafe { self.add.set_arg(0, &buffer.get()) }?;
        (0..count as i32).try_for_each(|i| self.add(WARP, i, &[]).map(drop))?;
        Ok(self.compute.finish()?)
    }

    fn pinned_frame(&self) -> Result<&'static mut [i32]> {
        let (flags, mut start) = (CL_MAP_READ | CL_MAP_WRITE, ptr::null_mut());
        // SAFETY: the buffer is never released or unmapped, and is used in no other way.
        unsafe {
            let buffer = Buffer::<i32>::create(&self.context, CL_MEM_ALLOC_HOST_PTR, FRAME, ptr::null_mut())?;
            let buffer = Box::leak(Box::new(buffer));
            self.compute.enqueue_map_buffer(buffer, CL_BLOCKING, flags, 0, 4 * FRAME, &mut start, &[])?;
            Ok(std::slice::from_raw_parts_mut(start.cast(), FRAME))
        }
    }

    fn wait(event: Event) -> Result<()> {
        Ok(event.wait()?)
    }

    unsafe fn start_frame(
        &self,
        buffer: &mut Buffer<i32>,
        source: &[i32],
        target: &mut [i32],
        amount: i32,
    ) -> Result<Event> {
        // SAFETY: the caller leaves the frames alone, and the first argument is a buffer.
        let read = unsafe {
            let written = self.up.enqueue_write_buffer(buffer, CL_NON_BLOCKING, 0, source, &[])?;
            self.up.flush()?;
            self.add.set_arg(0, &buffer.get())?;
            let computed = self.add(FRAME, amount, &[written.get()])?;
            self.compute.flush()?;
            self.down.enqueue_read_buffer(buffer, CL_NON_BLOCKING, 0, target, &[computed.get()])?
        };
        self.down.flush()?;
        Ok(read)
    }
}
