//! The references that the program holds. The driver's own are not counted.

use rustc_hash::FxHashMap;

use crate::Origin;
use crate::limits::{MOST_RELEASED, MOST_RETAINERS};

/// The type of a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "each is the OpenCL type of its name")]
pub enum Kind {
    Device,
    Context,
    Queue,
    Memory,
    /// Not a handle, but the address of an allocation that the program reaches by a pointer.
    Pointer,
    Sampler,
    Program,
    Kernel,
    Event,
    CommandBuffer,
}

impl Kind {
    const ALL: [Kind; 10] = {
        use Kind::*;
        [Device, Context, Queue, Memory, Pointer, Sampler, Program, Kernel, Event, CommandBuffer]
    };

    /// What reports call it.
    pub const fn noun(self) -> &'static str {
        match self {
            Kind::Device => "sub-device",
            Kind::Context => "context",
            Kind::Queue => "queue",
            Kind::Memory => "memory object",
            Kind::Pointer => "allocation",
            Kind::Sampler => "sampler",
            Kind::Program => "program",
            Kind::Kernel => "kernel",
            Kind::Event => "event",
            Kind::CommandBuffer => "command buffer",
        }
    }

    /// The function that gives up a reference.
    pub const fn releaser(self) -> &'static str {
        match self {
            Kind::Device => "clReleaseDevice",
            Kind::Context => "clReleaseContext",
            Kind::Queue => "clReleaseCommandQueue",
            Kind::Memory => "clReleaseMemObject",
            Kind::Pointer => "clSVMFree",
            Kind::Sampler => "clReleaseSampler",
            Kind::Program => "clReleaseProgram",
            Kind::Kernel => "clReleaseKernel",
            Kind::Event => "clReleaseEvent",
            Kind::CommandBuffer => "clReleaseCommandBufferKHR",
        }
    }
}

/// What is known about one handle.
#[derive(Debug)]
pub struct Handle<T> {
    /// Its type.
    pub kind: Kind,
    /// The call that made it.
    pub created: Origin,
    /// How many commands had been enqueued before that, as the owner of the table counts them.
    pub commands_before: u64,
    /// The first few places that retained it.
    pub retained: Vec<Origin>,
    /// The release that last left the program without a reference.
    pub released: Option<Origin>,
    /// Whatever else the owner of the table keeps.
    pub detail: T,
    held: u64,
    /// A query or a callback handed it out after its last release, so the object is known to live on.
    borrowed: bool,
}

impl<T> Handle<T> {
    /// How many references the program holds.
    pub fn held(&self) -> u64 {
        self.held
    }

    /// Whether the program may pass it to a call other than a release.
    pub fn is_usable(&self) -> bool {
        self.held > 0 || self.borrowed
    }

    /// Notes that the driver handed it to the program, without a reference.
    pub fn borrow(&mut self) {
        self.borrowed = self.held == 0;
    }

    /// Adds a reference.
    pub fn retain(&mut self, origin: Origin) {
        self.held += 1;
        if self.retained.len() < MOST_RETAINERS
            && self.retained.iter().all(|known| known.stack != origin.stack)
        {
            self.retained.push(origin);
        }
    }

    /// Gives up a reference. `origin` is asked only if that was the last, and the result says whether it was.
    pub fn release(&mut self, origin: impl FnOnce() -> Origin) -> bool {
        self.held = self.held.saturating_sub(1);
        if self.held == 0 {
            self.released = Some(origin());
            self.borrowed = false;
        }
        self.held == 0
    }
}

/// Every handle that the program holds, and the latest that it has released.
#[derive(Debug)]
pub struct Handles<T> {
    table: FxHashMap<(Kind, usize), Handle<T>>,
    sweep_at: usize,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Handles { table: FxHashMap::default(), sweep_at: MOST_RELEASED }
    }
}

impl<T> Handles<T> {
    /// Adds a new object with one reference. It replaces whatever had its address before.
    #[inline]
    pub fn create(&mut self, kind: Kind, address: usize, created: Origin, commands_before: u64, detail: T) {
        if self.table.len() >= self.sweep_at {
            let recent = created.number.saturating_sub(MOST_RELEASED as u64 / 2);
            self.table
                .retain(|_, known| known.held > 0 || known.released.is_some_and(|at| at.number > recent));
            self.sweep_at = MOST_RELEASED.max(2 * self.table.len());
        }
        let handle = Handle {
            kind,
            created,
            commands_before,
            retained: Vec::new(),
            released: None,
            detail,
            held: 1,
            borrowed: false,
        };
        self.table.insert((kind, address), handle);
    }

    /// What is known about a handle. Nothing is, if an extension made it.
    #[inline]
    pub fn get(&self, kind: Kind, address: usize) -> Option<&Handle<T>> {
        self.table.get(&(kind, address))
    }

    /// As [`get`](Self::get), to change it.
    #[inline]
    pub fn get_mut(&mut self, kind: Kind, address: usize) -> Option<&mut Handle<T>> {
        self.table.get_mut(&(kind, address))
    }

    /// Forgets the released handles, because objects that were made unseen may have their addresses.
    pub fn forget_released(&mut self) {
        self.table.retain(|_, known| known.held > 0);
    }

    /// Forgets a released handle of any kind at this address, where an object was made unseen.
    pub fn forget_released_at(&mut self, address: usize) {
        for key in Kind::ALL.map(|kind| (kind, address)) {
            if self.table.get(&key).is_some_and(|known| known.held == 0) {
                self.table.remove(&key);
            }
        }
    }

    /// The number of the latest call that made a handle which is still known.
    pub fn made_last(&self) -> u64 {
        self.table.values().map(|known| known.created.number).max().unwrap_or(0)
    }

    /// Every handle that the program still holds, with its address.
    pub fn held(&self) -> impl Iterator<Item = (usize, &Handle<T>)> {
        self.table.iter().filter(|(_, known)| known.held > 0).map(|(&(_, address), known)| (address, known))
    }
}
