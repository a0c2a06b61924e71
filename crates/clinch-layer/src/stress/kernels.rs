//! Kernels, with the objects that their arguments name, and the samplers that go with them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use clinch_model::command::{Setting, Work};
use clinch_model::stress::Freedom;
use clinch_model::{Finding, Rule, Severity};
use clinch_sys::*;

use super::launch_limits::Groups;
use super::memory::{MEMORIES, Memory};
use super::pointers::byte_at;
use super::queues::QUEUES;
use super::registry::{Count, Kind, Object, Registry};
use super::submit::{Effects, Request};
use super::{fault, hidden_svm, lock, may, pointers};
use crate::cl::driver::{DRIVER, Functions, query};

static KERNELS: Registry<Kernel> = Registry::new();
static SAMPLERS: Registry<Sampler> = Registry::new();

/// A kernel holds no reference to its arguments.
#[derive(Clone)]
enum Argument {
    Memory(Weak<Object<Memory>>),
    Sampler(Weak<Object<Sampler>>),
    Pointer(usize),
    Other,
}

#[derive(Clone, Default)]
struct Arguments {
    by_index: BTreeMap<usize, Argument>,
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

    const COUNTS: (Count, Count) = (Functions::clRetainKernel, Functions::clReleaseKernel);
}

impl Kind for Sampler {
    const INVALID: cl_int = CL_INVALID_SAMPLER;

    fn registry() -> &'static Registry<Sampler> {
        &SAMPLERS
    }

    const COUNTS: (Count, Count) = (Functions::clRetainSampler, Functions::clReleaseSampler);
}

/// # Safety
/// `kernel` is new.
pub unsafe fn created(kernel: usize, original: Option<usize>) {
    let arguments =
        original.and_then(|original| KERNELS.get(original)).map(|original| lock(&original.0).clone());
    // SAFETY: the kernel is new.
    unsafe { KERNELS.created(kernel as _, || Kernel(Mutex::new(arguments.unwrap_or_default()))) };
}

/// # Safety
/// The driver has accepted the setting.
pub unsafe fn set(kernel: usize, setting: Setting) {
    let Some(kernel) = KERNELS.get(kernel) else { return };
    let (index, argument) = match setting {
        Setting::Bytes { index, address, size } if size == size_of::<usize>() && address != 0 => {
            // SAFETY: the driver has just read these bytes.
            (
                index,
                object_named(unsafe { (address as *const usize).read_unaligned() })
                    .unwrap_or(Argument::Other),
            )
        }
        Setting::Bytes { index, .. } => (index, Argument::Other),
        Setting::Pointer { index, address } => (index, Argument::Pointer(address)),
        Setting::Unknown(Some(index)) => {
            lock(&kernel.0).indirect = true;
            (index, Argument::Other)
        }
        Setting::Indirect(..) | Setting::AnyUsm(..) | Setting::AnyHostMemory(_) | Setting::Unknown(None) => {
            return lock(&kernel.0).indirect = true;
        }
    };
    lock(&kernel.0).by_index.insert(index, argument);
}

fn object_named(handle: usize) -> Option<Argument> {
    let memory = MEMORIES.get(handle).map(|memory| Argument::Memory(Arc::downgrade(&memory)));
    memory.or_else(|| SAMPLERS.get(handle).map(|sampler| Argument::Sampler(Arc::downgrade(&sampler))))
}

/// Has `submit` enqueue a launch: at once if the driver may refuse it, for a missing argument or for its work-groups.
pub fn launch(request: Request, work: Work, submit: impl FnOnce(Request) -> cl_int) -> cl_int {
    let Work::Launch { kernel, grid } = work else { return submit(request) };
    let Some((kernel, queue)) = KERNELS.get(kernel).zip(QUEUES.get(request.queue as usize)) else {
        return submit(request);
    };
    let arguments = lock(&kernel.0);
    let (set, accepted) = (arguments.by_index.len(), arguments.accepted);
    drop(arguments);
    // SAFETY: the kernel and the queue are held, and the queue keeps its device alive.
    let (groups, immediate) = unsafe {
        let wanted = || query!(clGetKernelInfo(kernel.handle), CL_KERNEL_NUM_ARGS).unwrap_or(0 as cl_uint);
        let groups = Groups::of(kernel.handle, queue.device, grid);
        let fits = groups.is_some_and(|groups| Some(groups) == accepted || groups.fit(kernel.handle));
        (groups, !fits || accepted.is_none() && set < wanted() as usize)
    };
    let status = submit(Request { immediate, ..request });
    if status == CL_SUCCESS {
        lock(&kernel.0).accepted = groups;
    }
    status
}

/// A kernel with the arguments that it had at some call.
pub struct Launch {
    kernel: Arc<Object<Kernel>>,
    arguments: Arguments,
    /// The objects among them, if something other than a pending command keeps them alive.
    _kept: Vec<Arc<dyn Send + Sync>>,
}

impl Launch {
    fn of(handle: usize) -> Option<Launch> {
        let kernel = KERNELS.get(handle)?;
        let arguments = lock(&kernel.0).clone();
        Some(Launch { kernel, arguments, _kept: Vec::new() })
    }

    pub fn describe(&self, effects: &mut Effects) {
        effects.keep(self.kernel.clone());
        use_arguments(effects, &self.arguments);
    }
}

/// The driver has recorded a launch of this kernel in a command buffer.
pub fn record(handle: usize) -> Option<Launch> {
    let launch = Launch::of(handle)?;
    let object = |argument: &Argument| match argument {
        Argument::Memory(memory) => memory.upgrade().map(|it| it as Arc<dyn Send + Sync>),
        Argument::Sampler(sampler) => sampler.upgrade().map(|it| it as _),
        Argument::Pointer(_) | Argument::Other => None,
    };
    Some(Launch { _kept: launch.arguments.by_index.values().filter_map(object).collect(), ..launch })
}

/// The driver has accepted a launch of this kernel.
pub fn launched(effects: &mut Effects, handle: usize) {
    match Launch::of(handle) {
        Some(launch) => launch.describe(effects),
        None => effects.borrows_anything(),
    }
}

fn use_arguments(effects: &mut Effects, Arguments { by_index, indirect, .. }: &Arguments) {
    let pointer =
        |argument: &Argument| if let Argument::Pointer(pointer) = argument { Some(*pointer) } else { None };
    let pointers: Vec<usize> = by_index.values().filter_map(pointer).collect();
    if *indirect || !pointers.is_empty() {
        effects.borrows_anything();
    }
    pointers::must_be_unmapped(effects, pointers);
    for (index, argument) in by_index {
        let alive = match argument {
            Argument::Memory(memory) => memory.upgrade().map(|memory| effects.uses_memory(memory)),
            Argument::Sampler(sampler) => sampler.upgrade().map(|sampler| effects.keep(sampler)),
            Argument::Other => Some(()),
            Argument::Pointer(pointer) => Some(*pointer).map(|pointer| effects.borrows(byte_at(pointer))),
        };
        if alive.is_none() && may(Freedom::Faults) {
            let message = format!("argument {index} of a kernel was deleted before the launch");
            fault(
                Finding::new(Rule::UseAfterRelease, Severity::Error, message)
                    .site(effects.site.clone().labelled("launched here"))
                    .fix("release an argument only after enqueueing the kernel, or set it again"),
            );
        }
    }
}

/// Declares calls that are passed on, with something done around each. `$real` stands for the driver's call.
macro_rules! passed_on {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty, |$real:ident| $body:expr;)*) => {
        #[allow(non_snake_case)]
        pub fn install(table: &mut Table) {$(
            unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                // SAFETY: the arguments are the program's, and a handle that the driver returns is null or new.
                unsafe {
                    let $real = || DRIVER.$name($($parameter),*);
                    $body
                }
            }
            table.$name = Some($name);
        )*}
    };
}

passed_on! {
    clRetainKernel(kernel: cl_kernel) -> cl_int, |_real| KERNELS.retain(kernel);
    clReleaseKernel(kernel: cl_kernel) -> cl_int, |_real| KERNELS.release(kernel, drop);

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
        hidden_svm::reveal(|_, owner| owner == context as usize);
        real()
    };
}
