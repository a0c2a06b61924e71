//! The `ocl` crate.

use super::Peer;
use crate::{
    plain_c,
    work::{FRAME, WARP},
};
use anyhow::Result;
use ocl::{
    Buffer, Context, Device, Event, Kernel, MemFlags, Platform, Program, Queue, core::DeviceId, enums,
};

pub struct Ocl {
    up: Queue,
    compute: Queue,
    down: Queue,
    add: Kernel,
}

impl Ocl {
    pub fn open(gpu: &clinch::Context) -> Result<Self> {
        // SAFETY: the device is alive for as long as the process.
        let device = Device::from(gpu.lend([], |handles, []| unsafe { DeviceId::from_raw(handles.device) })?);
        let enums::DeviceInfoResult::Platform(platform) = device.info(enums::DeviceInfo::Platform)? else {
            anyhow::bail!("the device names no platform");
        };
        let context = Context::builder().platform(Platform::new(platform)).devices(device).build()?;
        let program = Program::builder().src(plain_c::kernels()).devices(device).build(&context)?;
        let queue = || Queue::new(&context, device, None);
        let compute = queue()?;
        let mut add = Kernel::builder();
        add.program(&program).name("add").queue(compute.clone());
        // SAFETY: the arguments below are a buffer of `int` and an `int`. The docs offer this for speed.
        unsafe { add.disable_arg_type_check() };
        let add = add.arg(None::<&Buffer<i32>>).arg(0_i32).build()?;
        Ok(Self { up: queue()?, compute, down: queue()?, add })
    }
}

impl Peer for Ocl {
    type Buffer = Buffer<i32>;
    type Event = Event;

    fn buffer(&self, data: &[i32]) -> Result<Buffer<i32>> {
        Ok(Buffer::builder().queue(self.compute.clone()).len(data.len()).copy_host_slice(data).build()?)
    }

    fn read(&self, buffer: &Buffer<i32>, data: &mut [i32]) -> Result<()> {
        Ok(buffer.read(data).enq()?)
    }

    fn add_in_turn(&self, buffer: &Buffer<i32>, count: usize) -> Result<()> {
        self.add.set_arg(0, buffer)?;
        for i in 0..count as i32 {
            self.add.set_arg(1, i)?;
            // SAFETY: a work item changes its own element.
            unsafe { self.add.cmd().global_work_size(WARP).enq() }?;
        }
        Ok(self.compute.finish()?)
    }

    fn pinned_frame(&self) -> Result<&'static mut [i32]> {
        let flags = MemFlags::new().read_write().alloc_host_ptr();
        let buffer = Buffer::<i32>::builder().queue(self.compute.clone()).flags(flags).len(FRAME).build()?;
        // SAFETY: the buffer is mapped once, and used in no other way.
        Ok(&mut Box::leak(Box::new(unsafe { buffer.map().read().write().enq() }?))[..])
    }

    fn wait(event: Event) -> Result<()> {
        Ok(event.wait_for()?)
    }

    unsafe fn start_frame(
        &self,
        buffer: &mut Buffer<i32>,
        source: &[i32],
        target: &mut [i32],
        amount: i32,
    ) -> Result<Event> {
        let (mut written, mut computed, mut read) = (Event::empty(), Event::empty(), Event::empty());
        self.add.set_arg(0, &*buffer)?;
        self.add.set_arg(1, amount)?;
        // SAFETY: the caller leaves the frames alone, and a work item changes its own element.
        unsafe {
            buffer.write(source).queue(&self.up).block(false).enew(&mut written).enq()?;
            self.up.flush()?;
            self.add.cmd().global_work_size(FRAME).ewait(&written).enew(&mut computed).enq()?;
            self.compute.flush()?;
            buffer.read(target).queue(&self.down).block(false).ewait(&computed).enew(&mut read).enq()?;
        }
        self.down.flush()?;
        Ok(read)
    }
}
