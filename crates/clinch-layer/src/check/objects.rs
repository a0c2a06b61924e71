//! Making, retaining, releasing and asking for objects.

use clinch_model::handles::Kind;
use clinch_model::judge::Judge;
use clinch_model::region::Region;
use clinch_sys::*;

use super::{NEXT, explanations, tell, trials, with};
use crate::cl::arrays::words;
use crate::cl::driver::{QueueFacts, is_cpu, query};
use crate::cl::{NewMemory, memory, stand_in};

pub fn install(table: &mut Table) {
    stand_in!(table: clCreateSubDevices);
    install_references(table);
    install_queries(table);
}

/// Notes the object that a function has returned, unless the judge has heard of it in another way.
///
/// # Safety
/// `handle` is what the function `name` has just returned.
pub unsafe fn created(name: &str, handle: usize) {
    let made = name.strip_prefix("clCreate").unwrap_or(name);
    let is = |kind| made.starts_with(kind);
    if is("Context") || is("CommandQueue") {
        tell(Judge::blocks);
    }
    match made {
        "Buffer" | "BufferWithProperties" | "Kernel" | "CommandBufferKHR" => {}
        "Image" | "ImageWithProperties" | "Image2D" | "Image3D" => {}
        "UserEvent" => tell(|judge| judge.user_event_created(handle)),
        _ if is("Context") => tell(|judge| judge.created(Kind::Context, handle)),
        _ if is("Sampler") => tell(|judge| judge.created(Kind::Sampler, handle)),
        _ if is("Program") => tell(|judge| judge.created(Kind::Program, handle)),
        // SAFETY: the name shows that the handle is a new queue.
        _ if is("CommandQueue") => unsafe { queue_created(handle) },
        _ if ["SubBuffer", "Buffer", "Image", "FromGL", "FromEGL", "Pipe"].into_iter().any(is) => {
            // SAFETY: the name shows that the handle is a new memory object.
            let facts = unsafe { memory::facts(handle, None) };
            tell(|judge| judge.memory_created(handle, facts));
        }
        _ => tell(|judge| judge.created_unseen(Some(handle))),
    }
}

/// # Safety
/// `queue` is new.
unsafe fn queue_created(queue: usize) {
    // SAFETY: the queue is alive, and keeps its device alive.
    unsafe {
        let Some(facts @ QueueFacts { device, .. }) = QueueFacts::of(queue) else { return };
        let on_cpu = is_cpu(device);
        tell(|judge| judge.queue_created(queue, !facts.is_out_of_order(), device, on_cpu));
        let svm: Option<cl_device_svm_capabilities> =
            query!(clGetDeviceInfo(device), CL_DEVICE_SVM_CAPABILITIES);
        if svm.is_some_and(|svm| svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0) {
            tell(Judge::system_svm_exists);
        }
    }
}

/// # Safety
/// `request` has the program's arguments.
pub unsafe fn create_memory(request: NewMemory, make: &dyn Fn(NewMemory) -> cl_mem) -> cl_mem {
    if request.size == Some(0) {
        tell(Judge::empty_buffer);
    } else if request.flags & CL_MEM_COPY_HOST_PTR != 0 && !request.host.is_null() {
        // The first byte of an image stands for all, since its size is known only once the driver has made it.
        tell(|judge| judge.read_by_call(Region::linear(request.host as usize, request.size.unwrap_or(1))));
    }
    let taken = request.size.filter(|_| {
        request.flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR) != 0 && !request.host.is_null()
    });
    taken
        .into_iter()
        .for_each(|size| tell(|judge| judge.buffer_takes(Region::linear(request.host as usize, size))));
    trials::make_room(request.size.unwrap_or(0));
    let handle = make(request);
    if handle.is_null() {
        tell(Judge::overrun_refused);
        // SAFETY: `status` is never null.
        explanations::memory_refused(&request, unsafe { *request.status });
    } else {
        // SAFETY: the object is new.
        let facts = unsafe { memory::facts(handle as usize, Some(&request)) };
        trials::make_room(if facts.image.is_some() { facts.shape.len() } else { 0 });
        tell(|judge| {
            if facts.image.is_some() && !request.host.is_null() && !request.is_special {
                judge.buffer_takes(facts.shape.shifted(request.host as usize));
            }
            judge.overrun_accepted();
            judge.memory_created(handle as usize, facts)
        });
    }
    handle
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
        let status = NEXT.clCreateSubDevices(device, properties, room, devices, count);
        for &made in words(devices, if status == CL_SUCCESS { room.min(*count) } else { 0 }) {
            tell(|judge| judge.created(Kind::Device, made));
        }
        status
    }
}

/// The count changes before the driver is told, since after a release another thread may get the same address.
macro_rules! references {
    ($($kind:ident $retain:ident $release:ident;)*) => {
        fn install_references(table: &mut Table) {$(
            unsafe extern "system" fn $retain(handle: *mut c_void) -> cl_int {
                tell(|judge| judge.retained(Kind::$kind, handle as usize));
                // SAFETY: the argument is the program's.
                unsafe { NEXT.$retain(handle) }
            }

            unsafe extern "system" fn $release(handle: *mut c_void) -> cl_int {
                let is_held = with(|judge| judge.released(Kind::$kind, handle as usize)).unwrap_or(true);
                // SAFETY: the argument is the program's.
                if is_held { unsafe { NEXT.$release(handle) } } else { CL_SUCCESS }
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
    // SAFETY: the query has filled that many bytes.
    let handles = unsafe { words(value, size / size_of::<usize>()) };
    with(|judge| handles.iter().for_each(|&handle| judge.handed_out(kind, handle)));
}

macro_rules! queries {
    ($($name:ident)*) => {
        fn install_queries(table: &mut Table) {$(
            unsafe extern "system" fn $name(of: *mut c_void, name: cl_uint, size: usize, value: *mut c_void, used: *mut usize) -> cl_int {
                // SAFETY: the arguments are the program's.
                unsafe {
                    let status = NEXT.$name(of, name, size, value, used);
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
