//! Setting a kernel's arguments and enqueueing it, as one step.

use super::{Memory, Program, Sampler, process, program::Kernel, queue::Slot};
use crate::{Result, sync::Mutex};
use smallvec::SmallVec;
use std::{ffi::c_void, ptr, sync::Arc};

/// The value of one kernel argument.
#[derive(Clone)]
pub(crate) enum Setting {
    /// `None` is a null pointer, which also stands for a buffer with no elements.
    Memory(Option<Arc<Memory>>),
    Sampler(Arc<Sampler>),
    /// The first so many bytes of this number, as it lies in memory. Whole words are quicker to store and compare.
    Scalar(u64, usize),
    Bytes(Box<[u8]>),
    Local(usize),
}

impl Setting {
    #[inline]
    pub(crate) fn value(bytes: &[u8]) -> Self {
        let word = match *bytes {
            [a] => [a, 0, 0, 0, 0, 0, 0, 0],
            [a, b] => [a, b, 0, 0, 0, 0, 0, 0],
            [a, b, c, d] => [a, b, c, d, 0, 0, 0, 0],
            [a, b, c, d, e, f, g, h] => [a, b, c, d, e, f, g, h],
            _ => return Self::Bytes(bytes.into()),
        };
        Self::Scalar(u64::from_ne_bytes(word), bytes.len())
    }

    pub(super) fn memory(&self) -> Option<&Arc<Memory>> {
        if let Self::Memory(memory) = self { memory.as_ref() } else { None }
    }

    /// Tells the values of one parameter apart, without keeping an object alive. `None` if it cannot.
    fn identity(&self) -> Option<u64> {
        match self {
            Self::Memory(memory) => Some(memory.as_ref().map_or(0, |memory| memory.id)),
            Self::Sampler(sampler) => Some(sampler.id),
            Self::Scalar(word, _) => Some(*word),
            Self::Bytes(_) => None,
            Self::Local(bytes) => Some(*bytes as u64),
        }
    }

    #[inline]
    fn apply(&self, kernel: &Kernel, index: usize) -> Result<()> {
        let handle: *mut c_void;
        let (size, value): (usize, *const c_void) = match self {
            Self::Memory(memory) => {
                handle = memory.as_ref().map_or(ptr::null_mut(), |memory| memory.raw());
                (size_of_val(&handle), (&raw const handle).cast())
            }
            Self::Sampler(sampler) => {
                handle = sampler.raw();
                (size_of_val(&handle), (&raw const handle).cast())
            }
            Self::Scalar(word, len) => (*len, ptr::from_ref(word).cast()),
            Self::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
            Self::Local(bytes) => (*bytes, ptr::null()),
        };
        // SAFETY: the value is null or `size` readable bytes, and `Instances` locks the kernel.
        unsafe { call!(kernel.api(), clSetKernelArg(kernel.raw(), index as u32, size, value)) }
    }
}

struct Instance {
    kernel: Kernel,
    /// The [copy](super::program_copies) of the program that it is from.
    copy: usize,
    /// What each argument was last set to.
    arguments: Vec<Option<u64>>,
}

/// Has a cache line to itself, so that threads which launch on neighbouring lanes do not contend.
#[derive(Default)]
#[repr(align(128))]
struct LaneSlot(Mutex<Option<Instance>>);

/// Driver objects for one kernel. Arguments are state of the object, so lanes that shared one would take turns.
pub(crate) struct Instances {
    name: String,
    by_lane: [LaneSlot; 16],
    program: Arc<Program>,
}

impl Instances {
    pub(crate) fn new(program: Arc<Program>, name: &str) -> Self {
        Self { name: name.into(), by_lane: Default::default(), program }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

/// Whoever makes a launch has checked it against the signature that the kernel's author vouched for.
#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) kernel: Arc<Instances>,
    pub(crate) lane: usize,
    pub(crate) settings: SmallVec<[Setting; 4]>,
    pub(crate) dimensions: usize,
    pub(crate) global: [usize; 3],
    pub(crate) offset: [usize; 3],
    pub(crate) local: Option<[usize; 3]>,
}

impl Launch {
    /// # Safety
    /// The slot's wait list must be live events, and its place for an event null or writable.
    #[inline]
    pub(super) unsafe fn enqueue(&self, slot: Slot) -> Result<()> {
        let Instances { name, by_lane, program } = &*self.kernel;
        let mut place = by_lane[self.lane % by_lane.len()].0.lock();
        let copy = slot.queue.program_copy();
        let Instance { kernel, arguments, .. } = match &mut *place {
            Some(instance) if instance.copy == copy => instance,
            other => other.insert(Instance {
                kernel: program.kernel_of_copy(&slot.queue.context, copy, name)?,
                copy,
                arguments: vec![None; self.settings.len()],
            }),
        };
        // Counting this thread in once is cheaper than doing so for each call.
        let _inside = process::enter()?;
        for (index, (setting, remembered)) in self.settings.iter().zip(arguments).enumerate() {
            let identity = setting.identity();
            if identity.is_none() || identity != *remembered {
                *remembered = None;
                setting.apply(kernel, index)?;
                *remembered = identity;
            }
        }
        let (api, queue, Slot { waits, list, event, .. }) = (slot.api(), slot.queue.raw(), slot);
        let offset = if self.offset == [0; 3] { ptr::null() } else { self.offset.as_ptr() };
        let local = self.local.as_ref().map_or(ptr::null(), |local| local.as_ptr());
        let (dimensions, global) = (self.dimensions as u32, self.global.as_ptr());
        // SAFETY: every argument is set and kept alive by `self`, and each array has three entries.
        unsafe {
            call!(
                api,
                clEnqueueNDRangeKernel(
                    queue,
                    kernel.raw(),
                    dimensions,
                    offset,
                    global,
                    local,
                    waits,
                    list,
                    event
                )
            )
        }
    }
}
