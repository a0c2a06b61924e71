//! Kernels, with the objects that their arguments name, and the programs and samplers that go with them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use clinch_model::stress::Freedom;
use clinch_model::{Finding, Rule, Severity};
use clinch_sys::*;

use super::commands::enqueues;
use super::doubt::Groups;
use super::driver::{Waits, info, list, real};
use super::memory::{MEMORIES, Memory};
use super::queues::QUEUES;
use super::registry::{Count, Kind, Object, Registry};
use super::submit::{Effects, Request, submit};
use super::svm::{self, byte_at};
use super::{extensions, fault, lock, may, veil};

static KERNELS: Registry<Kernel> = Registry::new();
static SAMPLERS: Registry<Sampler> = Registry::new();

/// A kernel holds no reference to its arguments.
#[derive(Clone)]
enum Argument {
    Memory(Weak<Object<Memory>>),
    Sampler(Weak<Object<Sampler>>),
    Svm(usize),
    Other,
}

#[derive(Clone, Default)]
struct Arguments {
    by_index: BTreeMap<cl_uint, Argument>,
    /// Whether it was told of memory that it reaches through pointers.
    indirect: bool,
    /// The work-groups of its latest launch, which the driver has thereby accepted.
    accepted: Option<Groups>,
}

#[derive(Default)]
struct Kernel(Mutex<Arguments>);

struct Sampler;

impl Kind for Kernel {
    const INVALID: cl_int = CL_INVALID_KERNEL;

    fn registry() -> &'static Registry<Kernel> {
        &KERNELS
    }

    fn counts() -> (Count, Count) {
        (real!(clRetainKernel), real!(clReleaseKernel))
    }
}

impl Kind for Sampler {
    const INVALID: cl_int = CL_INVALID_SAMPLER;

    fn registry() -> &'static Registry<Sampler> {
        &SAMPLERS
    }

    fn counts() -> (Count, Count) {
        (real!(clRetainSampler), real!(clReleaseSampler))
    }
}

fn arguments_of(kernel: cl_kernel) -> Arguments {
    KERNELS.get(kernel).map(|kernel| lock(&kernel.0).clone()).unwrap_or_default()
}

fn change(kernel: cl_kernel, status: cl_int, change: impl FnOnce(&mut Arguments)) -> cl_int {
    if let Some(kernel) = KERNELS.get(kernel).filter(|_| status == CL_SUCCESS) {
        change(&mut lock(&kernel.0));
    }
    status
}

fn launches(effects: &mut Effects, handle: cl_kernel) {
    let Some(kernel) = KERNELS.get(handle) else { return effects.borrows_anything() };
    let Arguments { by_index, indirect, .. } = lock(&kernel.0).clone();
    effects.keep(kernel);
    let pointer =
        |argument: &Argument| if let Argument::Svm(pointer) = argument { Some(*pointer) } else { None };
    let pointers: Vec<usize> = by_index.values().filter_map(pointer).collect();
    if indirect || !pointers.is_empty() {
        effects.borrows_anything();
    }
    svm::must_be_unmapped(effects, pointers);
    for (index, argument) in by_index {
        let alive = match argument {
            Argument::Memory(memory) => memory.upgrade().map(|memory| effects.uses_memory(memory)),
            Argument::Sampler(sampler) => sampler.upgrade().map(|sampler| effects.keep(sampler)),
            Argument::Other => Some(()),
            Argument::Svm(pointer) => Some(pointer).map(|pointer| effects.borrows(byte_at(pointer as _))),
        };
        // An extension may have set the argument again, unseen.
        if alive.is_none() && may(Freedom::Faults) && !extensions::commands_go_unseen() {
            let message = format!("argument {index} of a kernel was deleted before the launch");
            fault(
                Finding::new(Rule::UseAfterRelease, Severity::Error, message)
                    .site(effects.site.clone().labelled("launched here"))
                    .fix("release an argument only after enqueueing the kernel, or set it again"),
            );
        }
    }
}

unsafe extern "system" fn launch(
    queue: cl_command_queue,
    handle: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    let mut request = Request::new("clEnqueueNDRangeKernel", queue, count, events, event);
    // SAFETY: the program's arguments, of which the kernel and the queue are held.
    unsafe {
        let mut groups = None;
        if let Some((kernel, queue)) = KERNELS.get(handle).zip(QUEUES.get(queue)) {
            let arguments = lock(&kernel.0);
            let (set, accepted) = (arguments.by_index.len(), arguments.accepted);
            drop(arguments);
            let wanted =
                || info::<cl_uint>(real!(clGetKernelInfo), kernel.handle, CL_KERNEL_NUM_ARGS).unwrap_or(0);
            groups = Groups::of(handle, queue.device, dimensions, global, local);
            request.immediate = accepted.is_none() && set < wanted() as usize
                || !groups.is_some_and(|groups| Some(groups) == accepted || groups.fit(handle));
        }
        let real = |queue, Waits { count, events }, event| {
            real!(clEnqueueNDRangeKernel)(
                queue, handle, dimensions, offset, global, local, count, events, event,
            )
        };
        let status = submit(request, real, |effects| launches(effects, handle));
        change(handle, status, |arguments| arguments.accepted = groups)
    }
}

enqueues! {
    fn install_launches;
    clEnqueueTask(kernel: cl_kernel) => |effects| launches(effects, kernel);
    clEnqueueNativeKernel(
        function: Option<unsafe extern "system" fn(*mut c_void)>, block: *mut c_void, size: usize,
        length: cl_uint, objects: *const cl_mem, places: *const *const c_void
    ) => |effects| {
        effects.alone = true;
        effects.borrows_anything();
        effects.uses_all(list(objects, length));
    };
}

/// Declares calls that are passed on, with something done around each. `$real` stands for the driver's call.
macro_rules! passed_on {
    (fn $install:ident; $($name:ident($($parameter:ident: $type:ty),*) -> $result:ty, |$real:ident| $body:expr;)*) => {
        #[allow(non_snake_case)]
        fn $install(table: &mut Table) {$(
            unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                // SAFETY: the program's arguments, and what the driver made of them.
                unsafe {
                    let $real = || real!($name)($($parameter),*);
                    $body
                }
            }
            table.$name = Some($name);
        )*}
    };
}

passed_on! {
    fn install_objects;
    clCreateKernel(program: cl_program, name: *const c_char, status: *mut cl_int) -> cl_kernel,
        |real| KERNELS.created(real(), Kernel::default);
    clCloneKernel(kernel: cl_kernel, status: *mut cl_int) -> cl_kernel,
        |real| KERNELS.created(real(), || Kernel(Mutex::new(arguments_of(kernel))));
    clRetainKernel(kernel: cl_kernel) -> cl_int, |_real| KERNELS.retain(kernel);
    clReleaseKernel(kernel: cl_kernel) -> cl_int, |_real| KERNELS.release(kernel, drop);
    clSetKernelArg(kernel: cl_kernel, index: cl_uint, size: usize, value: *const c_void) -> cl_int, |real| {
        let status = real();
        let named = (status == CL_SUCCESS && size == size_of::<cl_mem>() && !value.is_null())
            .then(|| object_named(value.cast::<cl_mem>().read_unaligned()));
        change(kernel, status, |arguments| {
            arguments.by_index.insert(index, named.flatten().unwrap_or(Argument::Other));
        })
    };
    clSetKernelArgSVMPointer(kernel: cl_kernel, index: cl_uint, pointer: *const c_void) -> cl_int, |real| {
        change(kernel, real(), |arguments| drop(arguments.by_index.insert(index, Argument::Svm(pointer as usize))))
    };
    clSetKernelExecInfo(kernel: cl_kernel, name: cl_kernel_exec_info, size: usize, value: *const c_void) -> cl_int,
        |real| change(kernel, real(), |arguments| arguments.indirect = true);

    clCreateSampler(
        context: cl_context, normalized: cl_bool, addressing: cl_addressing_mode, filter: cl_filter_mode,
        status: *mut cl_int
    ) -> cl_sampler, |real| SAMPLERS.created(real(), || Sampler);
    clCreateSamplerWithProperties(
        context: cl_context, properties: *const cl_sampler_properties, status: *mut cl_int
    ) -> cl_sampler, |real| SAMPLERS.created(real(), || Sampler);
    clRetainSampler(sampler: cl_sampler) -> cl_int, |_real| SAMPLERS.retain(sampler);
    clReleaseSampler(sampler: cl_sampler) -> cl_int, |_real| SAMPLERS.release(sampler, drop);

    clReleaseContext(context: cl_context) -> cl_int, |real| {
        // A dying context may free what is left of its SVM.
        veil::reveal(|_, owner| owner == context as usize);
        real()
    };
}

pub fn install(table: &mut Table) {
    install_launches(table);
    install_objects(table);
    table.clEnqueueNDRangeKernel = Some(launch);
    table.clCreateKernelsInProgram = Some(create_all);
}

fn object_named(handle: *mut c_void) -> Option<Argument> {
    let memory = MEMORIES.get(handle).map(|memory| Argument::Memory(Arc::downgrade(&memory)));
    memory.or_else(|| SAMPLERS.get(handle).map(|sampler| Argument::Sampler(Arc::downgrade(&sampler))))
}

unsafe extern "system" fn create_all(
    program: cl_program,
    room: cl_uint,
    kernels: *mut cl_kernel,
    count: *mut cl_uint,
) -> cl_int {
    let mut made = 0;
    // SAFETY: the program's arguments, and the kernels that the driver put there.
    unsafe {
        let count = count.as_mut().unwrap_or(&mut made);
        let status = real!(clCreateKernelsInProgram)(program, room, kernels, count);
        if status == CL_SUCCESS {
            for &kernel in list(kernels, room.min(*count)) {
                KERNELS.created(kernel, Kernel::default);
            }
        }
        status
    }
}
