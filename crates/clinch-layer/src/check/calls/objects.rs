//! Making, retaining, releasing and asking for objects.

use clinch_model::handles::Kind;
use clinch_model::region::Region;
use clinch_sys::*;

use super::{addresses, driver, query, stand_in};
use crate::check::judge::{Checker, Detail, Image, MemoryFacts, Sharing};
use crate::check::with;

pub fn fill(table: &mut Table) {
    stand_in!(table: clCreateBuffer clCreateBufferWithProperties clCreateImage clCreateImageWithProperties);
    stand_in!(table: clCreateImage2D clCreateImage3D clCreateSubDevices clSVMAlloc clSVMFree);
    fill_references(table);
    fill_queries(table);
}

/// Notes the object that the function `name` returned, unless a stand-in with more to tell has done so.
///
/// # Safety
/// `address` is what that function returned.
#[inline(always)]
pub unsafe fn returned(name: &'static str, address: usize) {
    if address != 0 && name.starts_with("clCreate") {
        // SAFETY: the caller vouches for the handle.
        unsafe { created(name, address) };
    }
}

/// Whether it knew what kind of object `name` makes.
///
/// # Safety
/// `address` is the handle that the function `name` returned.
pub unsafe fn created(name: &str, address: usize) -> bool {
    let simply = |kind, detail| with(|checker| checker.created(kind, address, detail)).unwrap_or(());
    let made = name.strip_prefix("clCreate").unwrap_or(name);
    let is = |kind| made.starts_with(kind);
    if is("Context") || is("CommandQueue") {
        with(Checker::blocks);
    }
    // SAFETY: the name tells the type of the handle.
    unsafe {
        match made {
            "Buffer" | "BufferWithProperties" | "Kernel" => {}
            "Image" | "ImageWithProperties" | "Image2D" | "Image3D" => {}
            "UserEvent" => drop(with(|checker| checker.user_event_created(address))),
            _ if is("Context") => simply(Kind::Context, Detail::Nothing),
            _ if is("CommandQueue") => queue_created(address as cl_command_queue),
            _ if is("Sampler") => simply(Kind::Sampler, Detail::Nothing),
            _ if is("Program") => simply(Kind::Program, Detail::Program(Box::default())),
            _ if is("SubBuffer")
                || is("Buffer")
                || is("Image")
                || is("FromGL")
                || is("FromEGL")
                || is("Pipe") =>
            {
                memory_created(address as cl_mem, std::ptr::null_mut(), [0; 2]);
            }
            _ => return false,
        }
    }
    true
}

unsafe fn queue_created(queue: cl_command_queue) {
    // SAFETY: the queue is new, and the device is its own.
    unsafe {
        let properties: Option<cl_command_queue_properties> =
            query!(clGetCommandQueueInfo(queue), CL_QUEUE_PROPERTIES);
        let in_order = properties.is_none_or(|set| set & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0);
        let device: usize = query!(clGetCommandQueueInfo(queue), CL_QUEUE_DEVICE).unwrap_or(0);
        let kind: Option<cl_device_type> = query!(clGetDeviceInfo(device as cl_device_id), CL_DEVICE_TYPE);
        let on_cpu = kind.is_some_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0);
        with(|checker| checker.queue_created(queue as usize, in_order, device, on_cpu));
        let svm: Option<cl_device_svm_capabilities> =
            query!(clGetDeviceInfo(device as cl_device_id), CL_DEVICE_SVM_CAPABILITIES);
        if svm.is_some_and(|svm| svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0) {
            with(Checker::system_svm_exists);
        }
    }
}

/// Notes a new memory object, if there is one, which was given `host` with these pitches.
unsafe fn memory_created(memory: cl_mem, host: *mut c_void, pitches: [usize; 2]) -> cl_mem {
    if memory.is_null() {
        return memory;
    }
    // SAFETY: the object is new.
    let word = |name| unsafe { query!(clGetMemObjectInfo(memory), name) }.unwrap_or(0usize);
    // SAFETY: as above.
    let kind: Option<cl_mem_object_type> = unsafe { query!(clGetMemObjectInfo(memory), CL_MEM_TYPE) };
    let (flags, parent, mut size) =
        (word(CL_MEM_FLAGS) as cl_mem_flags, word(CL_MEM_ASSOCIATED_MEMOBJECT), word(CL_MEM_SIZE));
    let (mut offset, mut image, mut bytes) = (0, None, Region::linear(host as usize, size));
    let noun = match kind {
        // Kernels share a pipe by design, so it gets no bytes to race on.
        Some(CL_MEM_OBJECT_PIPE) => {
            size = 0;
            "pipe"
        }
        Some(CL_MEM_OBJECT_BUFFER) | None if parent == 0 => "buffer",
        Some(CL_MEM_OBJECT_BUFFER) | None => {
            offset = word(CL_MEM_OFFSET);
            "sub-buffer"
        }
        Some(kind) => {
            // SAFETY: it is an image.
            let extent = |name| unsafe { query!(clGetImageInfo(memory), name) }.unwrap_or(0usize).max(1);
            let [width, height, depth, layers] =
                [CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH, CL_IMAGE_ARRAY_SIZE].map(extent);
            let (pixel, rows_are_slices) =
                (extent(CL_IMAGE_ELEMENT_SIZE), kind == CL_MEM_OBJECT_IMAGE1D_ARRAY);
            let shape = if rows_are_slices { [width, layers, 1] } else { [width, height, depth.max(layers)] };
            let row = pitches[0].max(width * pixel);
            let layout = Image {
                pixel,
                pitches: [row, pitches[1].max(if rows_are_slices { row } else { row * height })],
                rows_are_slices,
            };
            bytes = layout.bytes(host as usize, [0; 3], shape, layout.pitches);
            (size, image) = (bytes.span().len(), Some(layout));
            "image"
        }
    };
    let has = |flag| flags & flag != 0 && !host.is_null();
    let (kernels_only_read, wrapped) =
        (flags & CL_MEM_READ_ONLY != 0, has(CL_MEM_USE_HOST_PTR).then_some(bytes));
    let parent = (parent != 0).then_some((parent, offset));
    with(|checker| {
        checker.memory_created(
            memory as usize,
            MemoryFacts { noun, size, parent, host: wrapped, kernels_only_read, image },
        );
    });
    memory
}

/// The driver is about to take a new object's first contents from `host`. Of an image, the start stands for all.
fn takes_contents(host: *mut c_void, size: usize, flags: cl_mem_flags) {
    let region = Region::linear(host as usize, size);
    if size == 0 {
        with(Checker::empty_buffer);
    } else if flags & CL_MEM_COPY_HOST_PTR != 0 && !host.is_null() {
        with(|checker| checker.read_by_call(region));
    }
}

/// # Safety
/// `description` is null or valid.
unsafe fn pitches_in(description: *const cl_image_desc) -> [usize; 2] {
    // SAFETY: the caller vouches for it.
    unsafe { description.as_ref() }.map_or([0; 2], |it| [it.image_row_pitch, it.image_slice_pitch])
}

macro_rules! memory_makers {
    ($($name:ident($($parameter:ident: $type:ty),*) => $flags:ident, $host:ident, $size:expr, $pitches:expr;)*) => {$(
        unsafe extern "system" fn $name(context: cl_context, $($parameter: $type,)* status: *mut cl_int) -> cl_mem {
            takes_contents($host, $size, $flags);
            // SAFETY: the arguments are the program's.
            unsafe { memory_created(driver!($name)(context, $($parameter,)* status), $host, $pitches) }
        }
    )*};
}

memory_makers! {
    clCreateBuffer(flags: cl_mem_flags, size: usize, host: *mut c_void) => flags, host, size, [0; 2];
    clCreateBufferWithProperties(more: *const cl_mem_properties, flags: cl_mem_flags, size: usize, host: *mut c_void)
        => flags, host, size, [0; 2];
    clCreateImage(flags: cl_mem_flags, format: *const cl_image_format, shape: *const cl_image_desc, host: *mut c_void)
        => flags, host, 1, pitches_in(shape);
    clCreateImageWithProperties(more: *const cl_mem_properties, flags: cl_mem_flags, format: *const cl_image_format,
        shape: *const cl_image_desc, host: *mut c_void) => flags, host, 1, pitches_in(shape);
    clCreateImage2D(flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize, row: usize,
        host: *mut c_void) => flags, host, 1, [row, 0];
    clCreateImage3D(flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize, depth: usize,
        row: usize, slice: usize, host: *mut c_void) => flags, host, 1, [row, slice];
}

unsafe extern "system" fn clCreateSubDevices(
    device: cl_device_id,
    properties: *const cl_device_partition_property,
    room: cl_uint,
    devices: *mut cl_device_id,
    count: *mut cl_uint,
) -> cl_int {
    let mut own_count = 0;
    let count = if count.is_null() { &raw mut own_count } else { count };
    // SAFETY: the arguments are the program's, and the driver fills the array.
    unsafe {
        let status = driver!(clCreateSubDevices)(device, properties, room, devices, count);
        for &made in addresses(devices, if status == CL_SUCCESS { room.min(*count) } else { 0 }) {
            with(|checker| checker.created(Kind::Device, made, Detail::Nothing));
        }
        status
    }
}

unsafe extern "system" fn clSVMAlloc(
    context: cl_context,
    flags: cl_svm_mem_flags,
    size: usize,
    alignment: cl_uint,
) -> *mut c_void {
    // SAFETY: the arguments are the program's.
    let pointer = unsafe { driver!(clSVMAlloc)(context, flags, size, alignment) };
    let sharing =
        if flags & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0 { Sharing::CoarseSvm } else { Sharing::FineSvm };
    if !pointer.is_null() {
        with(|checker| {
            checker.svm_allocated(pointer as usize, size, sharing, flags & CL_MEM_SVM_ATOMICS != 0)
        });
    }
    pointer
}

unsafe extern "system" fn clSVMFree(context: cl_context, pointer: *mut c_void) {
    if with(|checker| checker.svm_freed(pointer as usize)).unwrap_or(true) {
        // SAFETY: the arguments are the program's.
        unsafe { driver!(clSVMFree)(context, pointer) };
    }
}

/// The count changes before the driver is told, since after a release another thread may get the same address.
macro_rules! references {
    ($($kind:ident $retain:ident $release:ident;)*) => {
        fn fill_references(table: &mut Table) {$(
            unsafe extern "system" fn $retain(handle: *mut c_void) -> cl_int {
                with(|checker| checker.retained(Kind::$kind, handle as usize));
                // SAFETY: the argument is the program's.
                unsafe { driver!($retain)(handle) }
            }

            unsafe extern "system" fn $release(handle: *mut c_void) -> cl_int {
                let is_held = with(|checker| checker.released(Kind::$kind, handle as usize)).unwrap_or(true);
                // SAFETY: the argument is the program's.
                if is_held { unsafe { driver!($release)(handle) } } else { CL_SUCCESS }
            }

            stand_in!(table: $retain $release);
        )*}
    };
}

references! {
    Device clRetainDevice clReleaseDevice;
    Context clRetainContext clReleaseContext;
    Queue clRetainCommandQueue clReleaseCommandQueue;
    Memory clRetainMemObject clReleaseMemObject;
    Sampler clRetainSampler clReleaseSampler;
    Program clRetainProgram clReleaseProgram;
    Kernel clRetainKernel clReleaseKernel;
    Event clRetainEvent clReleaseEvent;
}

/// Notes the handles in the answer to a query. Even one that the program had released is then known to live.
///
/// # Safety
/// `value` is null, or has `size` bytes that a successful query of `name` filled.
pub unsafe fn answered(name: cl_uint, size: usize, value: *const c_void) {
    let kind = match name {
        CL_QUEUE_CONTEXT | CL_MEM_CONTEXT | CL_SAMPLER_CONTEXT | CL_PROGRAM_CONTEXT => Kind::Context,
        CL_KERNEL_CONTEXT | CL_EVENT_CONTEXT => Kind::Context,
        CL_QUEUE_DEVICE | CL_CONTEXT_DEVICES | CL_PROGRAM_DEVICES | CL_DEVICE_PARENT_DEVICE => Kind::Device,
        CL_EVENT_COMMAND_QUEUE | CL_QUEUE_DEVICE_DEFAULT => Kind::Queue,
        CL_MEM_ASSOCIATED_MEMOBJECT | CL_IMAGE_BUFFER => Kind::Memory,
        CL_KERNEL_PROGRAM => Kind::Program,
        _ => return,
    };
    // SAFETY: the caller vouches for the bytes.
    let handles = unsafe { addresses(value, size / size_of::<usize>()) };
    with(|checker| handles.iter().for_each(|&handle| checker.handed_out(kind, handle)));
}

macro_rules! queries {
    ($($name:ident)*) => {
        fn fill_queries(table: &mut Table) {$(
            unsafe extern "system" fn $name(of: *mut c_void, name: cl_uint, size: usize, value: *mut c_void, used: *mut usize) -> cl_int {
                // SAFETY: the arguments are the program's.
                unsafe {
                    let status = driver!($name)(of, name, size, value, used);
                    if status == CL_SUCCESS {
                        answered(name, size, value);
                    }
                    status
                }
            }

            stand_in!(table: $name);
        )*}
    };
}

queries! {
    clGetDeviceInfo clGetContextInfo clGetCommandQueueInfo clGetMemObjectInfo clGetImageInfo clGetSamplerInfo
    clGetProgramInfo clGetKernelInfo
}
