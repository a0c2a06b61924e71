//! Drivers that cannot be run here, played by a function table over the real one. Each has its known faults.

use crate::{spy::loader, trial::Bench};
use clinch::{
    Context, Device, Error, Grid, In, InOut, Kernel, Out, Result,
    dynamic::{Args, Dynamic, ElementType, Role},
    raw,
};
use clinch_sys::*;
use std::{
    ffi::{CStr, CString},
    ptr, slice,
    sync::{LazyLock, Mutex, MutexGuard},
    thread,
};

#[derive(Clone, Copy, Default, PartialEq)]
enum Vendor {
    #[default]
    Amd,
    Apple,
    IntelGpu,
    Nvidia,
}

#[derive(Default)]
struct Driver {
    vendor: Vendor,
    /// Intel's: how many more buffers can be made before the device is full.
    room: Option<usize>,
    /// Intel's: the type that it gives every argument, when a binary has no information about them.
    invented_type: Option<&'static [u8]>,
    /// NVIDIA's: sub-buffers that are alive, oldest first, each with its number of references.
    sub_buffers: Vec<(usize, usize)>,
    most_sub_buffers: usize,
    deleted_out_of_order: bool,
    /// NVIDIA's: the start and the length of what each fill or copy writes. They are not carried out, and buffers are
    /// really small.
    fills: Option<Vec<(usize, usize)>>,
    /// NVIDIA's: migrations that no `clFinish` has ended. After more than one it hangs in releasing the context.
    migrations: usize,
    most_migrations: usize,
    builds: usize,
}

fn driver() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
    DRIVER.lock().unwrap()
}

/// # Safety
/// The last three are those of an information query.
unsafe fn answer(bytes: &[u8], size: usize, value: *mut c_void, size_ret: *mut usize) -> cl_int {
    // SAFETY: `value` has room for `size` bytes, and both places are writable unless they are null.
    unsafe {
        if !value.is_null() {
            slice::from_raw_parts_mut(value.cast(), size)[..bytes.len()].copy_from_slice(bytes);
        }
        size_ret.as_mut().into_iter().for_each(|place| *place = bytes.len());
    }
    CL_SUCCESS
}

/// # Safety
/// `image` must be alive.
unsafe fn is_refused_array(image: cl_mem) -> bool {
    let mut kind: cl_mem_object_type = 0;
    // SAFETY: the answer is one number of that type.
    unsafe {
        loader().clGetMemObjectInfo.unwrap()(image, CL_MEM_TYPE, 4, (&raw mut kind).cast(), ptr::null_mut())
    };
    driver().vendor == Vendor::Nvidia && kind == CL_MEM_OBJECT_IMAGE1D_ARRAY
}

/// Defines the table. In each body, `real` is the real driver's function.
macro_rules! table {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty = |$real:ident| $body:expr;)*) => {
        #[allow(non_snake_case, reason = "OpenCL's names")]
        fn table() -> Table {
            $(unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                let $real = loader().$name.unwrap();
                // SAFETY: the arguments are the library's, and valid for this function of OpenCL.
                unsafe { $body }
            })*
            Table { $($name: Some($name),)* ..*loader() }
        }
    };
}

table! {
    fn clGetPlatformInfo(id: cl_platform_id, name: cl_uint, size: usize, value: *mut c_void, got: *mut usize) -> cl_int
    = |real| match (name, driver().vendor) {
        (CL_PLATFORM_NAME, Vendor::Amd) => answer(b"AMD Accelerated Parallel Processing\0", size, value, got),
        (CL_PLATFORM_NAME, Vendor::Apple) => answer(b"Apple\0", size, value, got),
        (CL_PLATFORM_NAME, Vendor::IntelGpu) => answer(b"Intel(R) OpenCL Graphics\0", size, value, got),
        (CL_PLATFORM_NAME, Vendor::Nvidia) => answer(b"NVIDIA CUDA\0", size, value, got),
        _ => real(id, name, size, value, got),
    };

    fn clGetDeviceInfo(id: cl_device_id, name: cl_uint, size: usize, value: *mut c_void, got: *mut usize) -> cl_int
    = |real| match name {
        CL_DEVICE_TYPE => answer(&CL_DEVICE_TYPE_GPU.to_ne_bytes(), size, value, got),
        CL_DEVICE_HOST_UNIFIED_MEMORY if driver().vendor == Vendor::Nvidia => answer(&CL_FALSE.to_ne_bytes(), size, value, got),
        CL_DEVICE_GLOBAL_MEM_SIZE | CL_DEVICE_MAX_MEM_ALLOC_SIZE => {
            answer(&(64_u64 << 30).to_ne_bytes(), size, value, got)
        }
        _ => real(id, name, size, value, got),
    };

    fn clCreateBuffer(context: cl_context, flags: u64, size: usize, host: *mut c_void, status: *mut cl_int) -> cl_mem
    = |real| {
        let mut driver = driver();
        if driver.room == Some(0) {
            *status = CL_OUT_OF_HOST_MEMORY;
            return ptr::null_mut();
        }
        driver.room = driver.room.map(|room| room - 1);
        real(context, flags, if driver.fills.is_some() { size.min(4096) } else { size }, host, status)
    };

    fn clCreateSubBuffer(of: cl_mem, flags: u64, kind: cl_uint, info: *const c_void, status: *mut cl_int) -> cl_mem
    = |real| {
        let (mut driver, made) = (driver(), real(of, flags, kind, info, status));
        driver.sub_buffers.push((made.addr(), 1));
        driver.most_sub_buffers = driver.most_sub_buffers.max(driver.sub_buffers.len());
        made
    };

    fn clRetainMemObject(memory: cl_mem) -> cl_int = |real| {
        driver().sub_buffers.iter_mut().filter(|part| part.0 == memory.addr()).for_each(|part| part.1 += 1);
        real(memory)
    };

    fn clReleaseMemObject(memory: cl_mem) -> cl_int = |real| {
        let mut driver = driver();
        match driver.sub_buffers.iter().position(|part| part.0 == memory.addr()) {
            Some(index) if driver.sub_buffers[index].1 > 1 => driver.sub_buffers[index].1 -= 1,
            Some(index) => {
                driver.sub_buffers.remove(index);
                driver.deleted_out_of_order |= index < driver.sub_buffers.len();
            }
            None => driver.room = driver.room.map(|room| room + 1),
        }
        real(memory)
    };

    fn clEnqueueMigrateMemObjects(
        queue: cl_command_queue, count: cl_uint, objects: *const cl_mem, flags: u64,
        waits: cl_uint, list: *const cl_event, event: *mut cl_event
    ) -> cl_int = |real| {
        let mut driver = driver();
        driver.migrations += 1;
        driver.most_migrations = driver.most_migrations.max(driver.migrations);
        real(queue, count, objects, flags, waits, list, event)
    };

    fn clFinish(queue: cl_command_queue) -> cl_int = |real| {
        thread::yield_now();
        let status = real(queue);
        driver().migrations = 0;
        status
    };

    fn clEnqueueFillBuffer(
        queue: cl_command_queue, memory: cl_mem, pattern: *const c_void, len: usize, start: usize, size: usize,
        waits: cl_uint, list: *const cl_event, event: *mut cl_event
    ) -> cl_int = |real| {
        let mut driver = driver();
        if let Some(fills) = &mut driver.fills {
            if start + size > 1 << 30 {
                return CL_OUT_OF_RESOURCES;
            }
            fills.push((start, size));
            return loader().clEnqueueMarkerWithWaitList.unwrap()(queue, waits, list, event);
        }
        let wrong = driver.vendor == Vendor::Apple && event.is_null();
        real(queue, memory, if wrong { [0xbd_u8; 128].as_ptr().cast() } else { pattern }, len, start, size, waits, list, event)
    };

    fn clEnqueueCopyBuffer(
        queue: cl_command_queue, from: cl_mem, to: cl_mem, read: usize, start: usize, size: usize,
        waits: cl_uint, list: *const cl_event, event: *mut cl_event
    ) -> cl_int = |real| match &mut driver().fills {
        Some(fills) => {
            fills.push((start, size));
            loader().clEnqueueMarkerWithWaitList.unwrap()(queue, waits, list, event)
        }
        None => real(queue, from, to, read, start, size, waits, list, event),
    };

    fn clEnqueueCopyBufferToImage(
        queue: cl_command_queue, from: cl_mem, to: cl_mem, offset: usize, origin: *const usize, size: *const usize,
        waits: cl_uint, list: *const cl_event, event: *mut cl_event
    ) -> cl_int = |real| match is_refused_array(to) {
        true => CL_INVALID_VALUE,
        false => real(queue, from, to, offset, origin, size, waits, list, event),
    };

    fn clEnqueueCopyImageToBuffer(
        queue: cl_command_queue, from: cl_mem, to: cl_mem, origin: *const usize, size: *const usize, offset: usize,
        waits: cl_uint, list: *const cl_event, event: *mut cl_event
    ) -> cl_int = |real| match is_refused_array(from) {
        true => CL_INVALID_VALUE,
        false => real(queue, from, to, origin, size, offset, waits, list, event),
    };

    fn clEnqueueNDRangeKernel(
        queue: cl_command_queue, kernel: cl_kernel, dimensions: cl_uint, offset: *const usize, global: *const usize,
        local: *const usize, waits: cl_uint, list: *const cl_event, event: *mut cl_event
    ) -> cl_int = |real| {
        let cut = slice::from_raw_parts(global, dimensions as usize).iter().map(|side| *side as u32 as usize);
        real(queue, kernel, dimensions, offset, cut.collect::<Vec<_>>().as_ptr(), local, waits, list, event)
    };

    fn clGetKernelArgInfo(
        kernel: cl_kernel, index: cl_uint, name: cl_uint, size: usize, value: *mut c_void, got: *mut usize
    ) -> cl_int = |real| match (name, driver().invented_type) {
        (CL_KERNEL_ARG_TYPE_NAME, Some(type_name)) => answer(type_name, size, value, got),
        (CL_KERNEL_ARG_TYPE_QUALIFIER, Some(_)) => answer(&0_u64.to_ne_bytes(), size, value, got),
        (CL_KERNEL_ARG_ACCESS_QUALIFIER, Some(_)) => {
            answer(&CL_KERNEL_ARG_ACCESS_READ_WRITE.to_ne_bytes(), size, value, got)
        }
        _ => real(kernel, index, name, size, value, got),
    };

    fn clCreateProgramWithSource(
        context: cl_context, count: cl_uint, text: *const *const c_char, lengths: *const usize, status: *mut cl_int
    ) -> cl_program = |real| {
        driver().builds += 1;
        if driver().vendor == Vendor::Nvidia {
            // Its log ignores `#line`, and it cannot build a kernel that has no parameters.
            let source = CStr::from_ptr(*text).to_str().unwrap().replace("#line", "//").replace("(void) {}", "?");
            return real(context, 1, &CString::new(source).unwrap().as_ptr(), lengths, status);
        }
        real(context, count, text, lengths, status)
    };
}

fn playing(vendor: Vendor, test: impl FnOnce(Context) -> Result<()>) -> Result<()> {
    static TABLE: LazyLock<Table> = LazyLock::new(table);
    let _turn = Bench::take();
    *driver() = Driver { vendor, ..Driver::default() };
    // SAFETY: the table passes calls on, with faults that real drivers have.
    let (devices, best) = (unsafe { raw::devices_of(&TABLE) }?, Device::best()?);
    let device = devices.iter().find(|device| **device == best).unwrap();
    test(Context::builder().device(device).checked(false).no_cache().open()?)
}

const COPY: &str = "kernel void copy(global const int *from, global int *to) {
    to[get_global_id(0)] = from[get_global_id(0)];
}";

#[test]
fn amd_is_given_no_grid_that_it_would_cut_to_32_bits() -> Result<()> {
    playing(Vendor::Amd, |gpu| {
        let program = gpu.build("kernel void last(global int *x) { if (get_global_id(0) >> 32) *x = 1; }")?;
        // SAFETY: all work items that write store the same value in the first element.
        let last = unsafe { program.kernel::<(InOut<i32>,)>("last")?.extent(0, |_, _| 1)? };
        for grid in [Grid::new((1 << 32) + 1), Grid::new(2).with_offset([(1 << 32) - 1])] {
            let refusal = last.launch(grid, (&mut gpu.buffer(1)?,)).unwrap_err();
            assert!(refusal.to_string().contains("2^32"), "{refusal}");
        }
        Ok(())
    })
}

#[test]
fn apple_is_asked_for_an_event_with_every_fill() -> Result<()> {
    playing(Vendor::Apple, |gpu| {
        let mut buffer = gpu.buffer::<u8>(6)?;
        buffer.slice_mut(..2)?.fill(1)?;
        buffer.slice_mut(4..)?.fill(2)?;
        buffer.to_vec().map(|bytes| assert_eq!(bytes, [1, 1, 0, 0, 2, 2]))
    })
}

#[test]
fn a_full_intel_gpu_gets_pooled_memory_back_and_is_reported_as_full() -> Result<()> {
    playing(Vendor::IntelGpu, |gpu| {
        driver().room = Some(1);
        drop(gpu.buffer::<u8>(1000)?);
        let _held = gpu.buffer::<u8>(9000)?;
        assert!(matches!(gpu.buffer::<u8>(1), Err(Error::DeviceFull { .. })));
        Ok(())
    })
}

#[test]
fn argument_information_that_intel_invents_is_ignored() -> Result<()> {
    playing(Vendor::IntelGpu, |gpu| {
        let binary = gpu.build(COPY)?.binary()?;
        for type_name in [&b"__opaque_ptr;8\0"[..], b"int*\0"] {
            driver().invented_type = Some(type_name);
            // SAFETY: this driver has just made it, for this device.
            let program = unsafe { gpu.load_binary(&binary) }?;
            assert!(matches!(program.unchecked_kernel::<Dynamic>("copy"), Err(Error::Unsupported { .. })));
            // SAFETY: a work item uses its own element of each buffer.
            let copy = unsafe { program.kernel::<(In<i32>, Out<i32>)>("copy") }?;
            let mut to = gpu.buffer(1)?;
            copy.launch(1, (&gpu.upload(vec![7])?, &mut to))?;
            assert_eq!(to.to_vec()?, [7]);
        }
        Ok(())
    })
}

#[test]
fn nvidia_is_given_large_fills_in_pieces_and_far_ones_as_copies() -> Result<()> {
    const LEN: usize = (5 << 30) + 3;
    playing(Vendor::Nvidia, |gpu| {
        for is_lazy_zeroing in [false, true] {
            driver().fills = Some(Vec::new());
            let mut buffer = gpu.buffer::<u8>(LEN)?;
            match is_lazy_zeroing {
                true => gpu.lend([raw::Loan::read(&buffer)], |_, _| ())?,
                false => buffer.fill(7)?.wait()?,
            }
            let fills = driver().fills.take().unwrap();
            let follow = |end, (start, len)| (start == end && len <= 1 << 30).then_some(end + len);
            assert_eq!(fills.iter().copied().try_fold(0, follow), Some(LEN), "{fills:?}");
        }
        Ok(())
    })
}

#[test]
fn nvidia_is_given_no_offset_that_it_would_take_for_negative() -> Result<()> {
    playing(Vendor::Nvidia, |gpu| {
        let source = "kernel void id(global ulong *out) { *out = get_global_id(0); }";
        // SAFETY: each launch has one work item, which writes the first element.
        let id = unsafe { gpu.build(source)?.kernel::<(InOut<u64>,)>("id")?.extent(0, |_, _| 1)? };
        let mut out = gpu.buffer(1)?;
        id.launch(Grid::new(1).with_offset([(1 << 31) - 1]), (&mut out,))?;
        let refused = id.launch(Grid::new(1).with_offset([1 << 31]), (&mut out,));
        assert!(matches!(&refused, Err(error @ Error::Invalid { .. }) if error.to_string().contains("2^31")));
        out.to_vec().map(|out| assert_eq!(out, [(1 << 31) - 1]))
    })
}

#[test]
fn nvidia_copies_an_array_of_1d_images_through_a_2d_one() -> Result<()> {
    playing(Vendor::Nvidia, |gpu| {
        let (mut array, mut buffer) =
            (gpu.image_array([2, 3], clinch::Channels::Plain)?, gpu.upload((0..6_u32).collect::<Vec<_>>())?);
        array.copy_from_buffer(&buffer)?;
        array.write_rect([1, 2], [1, 1], vec![9])?;
        array.copy_to_buffer(&mut buffer)?;
        buffer.to_vec().map(|pixels| assert_eq!(pixels, [0, 1, 2, 3, 4, 9]))
    })
}

#[test]
fn nvidia_tells_the_size_of_a_type_beside_one_that_has_none() -> Result<()> {
    playing(Vendor::Nvidia, |gpu| {
        let program = gpu.build(
            "struct Absent;\r
             struct Big { char bytes[256]; };
             kernel void absent(global struct Absent *handle) {}
             kernel void big(global struct Big *all) {}",
        )?;
        assert!(matches!(program.roles("absent"), Err(Error::Signature { .. })));
        program.roles("big").map(|roles| assert_eq!(roles, [Role::InOut(ElementType::sized(256))]))
    })
}

#[test]
fn nvidia_keeps_few_sub_buffers_and_deletes_them_newest_first() -> Result<()> {
    const ROWS: usize = 1000;
    playing(Vendor::Nvidia, |gpu| {
        // SAFETY: a work item uses its own element of each buffer.
        let copy: Kernel<Dynamic> = unsafe { gpu.build(COPY)?.kernel("copy") }?;
        let (row, (gate, opened)) = (gpu.device().alignment() / 4, gpu.gate());
        let (seven, mut table) = (gpu.upload(vec![7])?, gpu.buffer::<i32>(row * ROWS)?);
        table.hold_until(&opened)?;
        for start in (0..ROWS).map(|index| index * row) {
            copy.launch(1, Args::new().buffer(&seven).buffer_mut(&mut table.slice_mut(start..)?))?;
        }
        gate.open();
        assert!(table.to_vec()?.into_iter().step_by(row).all(|first| first == 7));
        for middle in (1..ROWS).map(|index| index * row) {
            copy.launch(1, Args::new().buffer(&seven).buffer_mut(&mut table.split_at_mut(middle)?.1))?;
        }
        table.fill(0)?;
        gpu.finish()?;
        let driver = driver();
        assert!(driver.most_sub_buffers <= 140, "{} at once", driver.most_sub_buffers);
        assert!(driver.sub_buffers.len() <= 16 && !driver.deleted_out_of_order);
        Ok(())
    })
}

#[test]
fn nvidia_places_one_new_buffer_at_a_time() -> Result<()> {
    playing(Vendor::Nvidia, |gpu| {
        let make = || (0..100).map(|_| gpu.buffer::<u8>(1).unwrap()).collect::<Vec<_>>();
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(make))));
        assert_eq!(driver().most_migrations, 1);
        Ok(())
    })
}

#[test]
fn the_sizes_of_all_types_take_one_more_build() -> Result<()> {
    playing(Vendor::Amd, |gpu| {
        let program = gpu.build(
            "typedef float A; typedef struct { A x, y; } B; struct C { B b[3]; };
             kernel void one(global A *a, global B *b) {} kernel void two(global struct C *c, B b) {}",
        )?;
        program.kernel_names().try_for_each(|name| program.unchecked_kernel::<Dynamic>(name).map(drop))?;
        assert_eq!(driver().builds, 2);
        Ok(())
    })
}
