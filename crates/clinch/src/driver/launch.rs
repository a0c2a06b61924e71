//! Setting a kernel's arguments and enqueueing it, as one step.

use super::{Memory, Program, Sampler, program::Kernel, queue::Slot};
use crate::{Result, sync::Mutex};
use smallvec::SmallVec;
use std::{ffi::c_void, ptr, sync::Arc};

/// The value of one kernel argument.
pub(crate) enum Setting {
    /// `None` is a buffer with no elements.
    Memory(Option<Arc<Memory>>),
    Sampler(Arc<Sampler>),
    Bytes(SmallVec<[u8; 16]>),
    Local(usize),
}

/// What an argument was last set to, without keeping an object alive.
#[derive(Clone)]
enum Remembered {
    Unknown,
    Object(u64),
    Bytes(SmallVec<[u8; 16]>),
    Local(usize),
}

impl Setting {
    fn object_id(&self) -> u64 {
        match self {
            Self::Memory(Some(memory)) => memory.id,
            Self::Sampler(sampler) => sampler.id,
            _ => 0,
        }
    }

    fn is(&self, remembered: &Remembered) -> bool {
        match (self, remembered) {
            (Self::Memory(_) | Self::Sampler(_), Remembered::Object(id)) => self.object_id() == *id,
            (Self::Bytes(bytes), Remembered::Bytes(known)) => bytes == known,
            (Self::Local(bytes), Remembered::Local(known)) => bytes == known,
            _ => false,
        }
    }

    fn apply(&self, kernel: &Kernel, index: usize) -> Result<Remembered> {
        // SAFETY: each use passes null or `size` readable bytes, and `Instances` locks the kernel.
        let set = |size, value: *const c_void| unsafe {
            call!(kernel.api(), clSetKernelArg(kernel.raw(), index as u32, size, value))
        };
        let set_object = |raw: *mut c_void| {
            set(size_of_val(&raw), (&raw const raw).cast()).map(|()| Remembered::Object(self.object_id()))
        };
        match self {
            Self::Memory(memory) => {
                set_object(memory.as_ref().map_or(ptr::null_mut(), |memory| memory.raw()))
            }
            Self::Sampler(sampler) => set_object(sampler.raw()),
            Self::Bytes(bytes) => {
                set(bytes.len(), bytes.as_ptr().cast()).map(|()| Remembered::Bytes(bytes.clone()))
            }
            Self::Local(bytes) => set(*bytes, ptr::null()).map(|()| Remembered::Local(*bytes)),
        }
    }
}

struct Instance {
    kernel: Kernel,
    arguments: Vec<Remembered>,
}

/// Driver objects for one kernel. Arguments are state of the object, so lanes that shared one would take turns.
pub(crate) struct Instances {
    name: String,
    by_lane: [Mutex<Option<Instance>>; 16],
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
    /// The slot's handles and pointers must be valid.
    pub(super) unsafe fn enqueue(&self, slot: Slot) -> Result<()> {
        let Instances { name, by_lane, program } = &*self.kernel;
        let mut place = by_lane[self.lane % by_lane.len()].lock();
        let Instance { kernel, arguments } = match &mut *place {
            Some(instance) => instance,
            empty => empty.insert(Instance {
                kernel: program.kernel(name)?,
                arguments: vec![Remembered::Unknown; self.settings.len()],
            }),
        };
        for (index, (setting, remembered)) in self.settings.iter().zip(arguments).enumerate() {
            if !setting.is(remembered) {
                *remembered = Remembered::Unknown;
                *remembered = setting.apply(kernel, index)?;
            }
        }
        let Slot { api, queue, waits, list, event } = slot;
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
