//! One description of a command, which `check`, `stress` and `trace` all work from.
//!
//! Handles and pointers are plain addresses here. A description borrows the program's arrays and allocates nothing.

use serde::{Deserialize, Serialize};

use crate::region::Region;

/// A command, as the program enqueues it.
#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    /// The queue that it goes to.
    pub queue: usize,
    /// The events in its wait list.
    pub waits: &'a [usize],
    /// Whether the call returns only once the command has finished.
    pub blocking: bool,
    /// What it does.
    pub work: Work<'a>,
}

macro_rules! work {
    ($($(#[$doc:meta])* $variant:ident $({ $($field:ident: $type:ty),* })?,)*) => {
        /// What a command does.
        #[derive(Clone, Copy, Debug)]
        #[allow(missing_docs, reason = "each variant explains its fields")]
        pub enum Work<'a> {
            $($(#[$doc])* $variant $({ $($field: $type),* })?,)*
        }

        /// A variant of [`Work`] without its fields. It is known before any argument has been read.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum WorkKind {
            $($(#[$doc])* $variant,)*
        }
    };
}

work! {
    /// Waits for its wait list or, if that is empty, for all earlier commands of its queue.
    Marker,
    /// A marker that all later commands of its queue wait for.
    Barrier,
    /// A read, a write or a copy.
    Copy { from: Target, to: Target },
    /// Repeats the host bytes of `pattern`, which the driver copies before the call returns.
    Fill { target: Target, pattern: Region },
    /// Moves memory to a device or to the host, or advises the driver of its use. If it `discards`, the contents are
    /// undefined afterwards.
    Migrate { targets: Targets<'a>, discards: bool },
    /// Takes memory objects from another API, such as OpenGL, or gives them back.
    Share { objects: &'a [usize] },
    /// Runs a kernel with the arguments that it has now.
    Launch { kernel: usize, grid: Grid },
    /// Runs a function of the program, which gets these memory objects and a copy of these `words`.
    Native { objects: &'a [usize], words: &'a [usize] },
    /// Makes some bytes accessible to the host.
    Map { target: Target, intent: MapIntent },
    /// Ends the mapping at `pointer`. Shared virtual memory (SVM) has no `object`.
    Unmap { object: Option<usize>, pointer: usize },
    /// Frees SVM, `by_driver` unless a function of the program does it.
    Free { pointers: &'a [usize], by_driver: bool },
    /// Runs the commands that were recorded in a command buffer.
    Replay { buffer: usize },
}

impl Work<'_> {
    /// A copy that outlives the call, for the kinds of work that a command buffer can record.
    pub fn to_recorded(self) -> Option<Work<'static>> {
        match self {
            Work::Barrier => Some(Work::Barrier),
            Work::Copy { from, to } => Some(Work::Copy { from, to }),
            Work::Fill { target, .. } => Some(Work::Fill { target, pattern: Region::EMPTY }),
            Work::Launch { kernel, grid } => Some(Work::Launch { kernel, grid }),
            _ => None,
        }
    }

    /// Shows `visit` the memory objects among its arguments. Those of a kernel are not among them.
    pub fn for_each_object(&self, visit: impl FnMut(usize)) {
        match *self {
            Work::Copy { from, to } => from.object().into_iter().chain(to.object()).for_each(visit),
            Work::Fill { target, .. } | Work::Map { target, .. } => {
                target.object().into_iter().for_each(visit)
            }
            Work::Migrate { targets, .. } => targets.iter().filter_map(Target::object).for_each(visit),
            Work::Share { objects } | Work::Native { objects, .. } => objects.iter().copied().for_each(visit),
            Work::Unmap { object, .. } => object.into_iter().for_each(visit),
            Work::Marker | Work::Barrier | Work::Launch { .. } | Work::Free { .. } | Work::Replay { .. } => {}
        }
    }
}

/// Some bytes that a command names.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Target {
    /// A buffer, and offsets into it.
    Buffer(usize, Region),
    /// A box of pixels in an image.
    Pixels { image: usize, origin: [usize; 3], size: [usize; 3] },
    /// The bytes of a buffer that hold such a box with no gaps, from `offset` on.
    BufferPixels { buffer: usize, offset: usize, image: usize, size: [usize; 3] },
    /// All of a memory object.
    Whole(usize),
    /// Bytes that are reached by a pointer: ordinary host memory, or memory that the driver has allocated.
    Host(Region),
    /// Host memory that holds a box of pixels from `start` on, with these pitches of rows and slices.
    HostPixels { image: usize, start: usize, size: [usize; 3], pitches: [usize; 2] },
    /// All of the driver's allocation that this address lies in.
    Allocation(usize),
}

impl Target {
    /// Whether it has no bytes.
    pub fn is_empty(self) -> bool {
        match self {
            Target::Buffer(_, region) | Target::Host(region) => region.is_empty(),
            Target::Pixels { size, .. }
            | Target::BufferPixels { size, .. }
            | Target::HostPixels { size, .. } => size.contains(&0),
            Target::Whole(_) | Target::Allocation(_) => false,
        }
    }

    /// The memory object that has the bytes, unless they are reached by a pointer.
    pub fn object(self) -> Option<usize> {
        match self {
            Target::Buffer(object, _) | Target::Whole(object) => Some(object),
            Target::Pixels { image: object, .. } | Target::BufferPixels { buffer: object, .. } => {
                Some(object)
            }
            Target::Host(_) | Target::HostPixels { .. } | Target::Allocation(_) => None,
        }
    }

    /// The addresses of the bytes, if they are reached by a pointer. `layout` gives that of an image.
    pub fn addresses(self, layout: impl FnOnce(usize) -> Option<Image>) -> Option<Region> {
        match self {
            Target::Host(region) => Some(region),
            Target::HostPixels { image, start, size, pitches } => {
                Some(layout(image)?.bytes(start, [0; 3], size, pitches))
            }
            _ => None,
        }
        .filter(|region| !region.is_empty() && region.span().start != 0)
    }

    /// The host memory that a map of this gives, when the driver returns `start` and these pitches.
    pub fn mapped_at(self, start: usize, pitches: [usize; 2]) -> Target {
        match self {
            Target::Buffer(_, region) => Target::Host(Region::linear(start, region.len())),
            Target::Pixels { image, size, .. } => Target::HostPixels { image, start, size, pitches },
            svm => svm,
        }
    }
}

/// A list of targets.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Targets<'a> {
    /// Whole memory objects.
    Objects(&'a [usize]),
    /// Ranges that are reached by pointers. A size that is 0 or missing stands for the whole allocation.
    Pointers { starts: &'a [usize], sizes: &'a [usize] },
    /// Just one.
    One(Target),
}

impl Targets<'_> {
    /// Each of them.
    pub fn iter(self) -> impl Iterator<Item = Target> {
        (0..).map_while(move |index| match self {
            Targets::One(target) => (index == 0).then_some(target),
            Targets::Objects(objects) => objects.get(index).map(|&object| Target::Whole(object)),
            Targets::Pointers { starts, sizes } => starts.get(index).map(|&start| match sizes.get(index) {
                None | Some(0) => Target::Allocation(start),
                Some(&size) => Target::Host(Region::linear(start, size)),
            }),
        })
    }
}

/// The sizes of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grid {
    /// How many axes it has.
    pub dimensions: u8,
    /// Work items along each axis: 1 where the launch has no such axis, and all 0 if its sizes are malformed.
    pub global: [usize; 3],
    /// The same for one work-group, if the launch states that.
    pub local: Option<[usize; 3]>,
    /// The number of the first work item along each axis.
    pub offset: [usize; 3],
}

impl Grid {
    /// Whether it has no work items.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }

    /// How many work items it has.
    pub fn items(&self) -> usize {
        self.global.into_iter().fold(1, usize::saturating_mul)
    }

    /// The sizes of its axes, as in `640 x 480`.
    pub fn spell(&self, sizes: [usize; 3]) -> String {
        sizes.iter().take(self.dimensions.max(1).into()).map(usize::to_string).collect::<Vec<_>>().join(" x ")
    }
}

/// As in `640 x 480 work items, in groups of 16 x 16`.
impl std::fmt::Display for Grid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} work item{}", self.spell(self.global), if self.items() == 1 { "" } else { "s" })?;
        if self.offset != [0; 3] {
            write!(f, " from {}", self.spell(self.offset))?;
        }
        self.local.map_or(Ok(()), |local| write!(f, ", in groups of {}", self.spell(local)))
    }
}

/// What the host means to do with a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapIntent {
    /// Only read it.
    Read,
    /// Write it, and perhaps read it.
    Write,
    /// Write it, without needing its present contents.
    Overwrite,
}

/// How the pixels of an image lie in memory.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    /// The bytes of one pixel. It is 0 for the formats of extensions, which may have several planes.
    pub pixel: usize,
    /// Its pixels along each axis. The layers of an array lie along the axis after the last of one layer.
    pub size: [usize; 3],
    /// The bytes from one row to the next, and from one slice to the next.
    pub pitches: [usize; 2],
    /// Whether it is an array of 1D images, for which OpenCL gives the pitch of rows as that of slices.
    pub rows_are_slices: bool,
}

impl Image {
    /// The bytes of a box of pixels, in memory that starts at `base` and has these pitches.
    pub fn bytes(&self, base: usize, origin: [usize; 3], size: [usize; 3], pitches: [usize; 2]) -> Region {
        let in_bytes = |[x, y, z]: [usize; 3]| [x.saturating_mul(self.pixel), y, z];
        let pitches = if self.rows_are_slices { [pitches[0].max(pitches[1]), 0] } else { pitches };
        Region::rectangle(base, in_bytes(origin), in_bytes(size), pitches)
    }
}

/// What the driver says about a new memory object.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryFacts {
    /// What reports call it.
    pub noun: &'static str,
    /// Its bytes, counted from its first.
    pub shape: Region,
    /// The object that it is a part or another view of, and its offset there.
    pub parent: Option<(usize, usize)>,
    /// Where its `CL_MEM_USE_HOST_PTR` memory starts.
    pub host: Option<usize>,
    /// Whether it is `CL_MEM_READ_ONLY`.
    pub kernels_only_read: bool,
    /// Whether it is `CL_MEM_WRITE_ONLY`.
    pub kernels_only_write: bool,
    /// Whether it is known to have bytes of its own, which neither the host nor another API can reach without a command.
    pub is_private: bool,
    /// Whether it was also made with no contents.
    pub is_unset: bool,
    /// Its layout, if it is an image.
    pub image: Option<Image>,
}

/// Memory that the driver allocates and that the program reaches by a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum PointerKind {
    /// Coarse-grained SVM, which the host must map before it touches it.
    CoarseSvm,
    /// Fine-grained SVM. With atomics, the host and a running kernel may signal to each other through it.
    FineSvm { has_atomics: bool },
    /// Unified shared memory (USM). If it is `on_cpu`, its context has only a CPU, and it is ordinary pages.
    Usm { kind: UsmKind, on_cpu: bool },
}

/// Who owns an allocation of USM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsmKind {
    /// The host. Devices can reach it.
    Host,
    /// A device. The host must not touch it.
    Device,
    /// Both: the driver moves it to whichever touches it.
    Shared,
}

/// The lists of memory that a kernel reaches through pointers which it finds in other memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndirectList {
    /// Pointers to SVM.
    Svm,
    /// Pointers to USM.
    Usm,
    /// Handles of buffers.
    Buffers,
}

/// A change to what a kernel's next launches use.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Setting<'a> {
    /// An argument gets the `size` bytes at `address`, which may be a handle. Local memory has no address.
    Bytes { index: usize, address: usize, size: usize },
    /// An argument gets a pointer.
    Pointer { index: usize, address: usize },
    /// One of the kernel's lists is replaced.
    Indirect(IndirectList, &'a [usize]),
    /// Whether the kernel may reach any USM of this kind through pointers that it finds in memory.
    AnyUsm(UsmKind, bool),
    /// Whether the kernel may reach any host memory in that way.
    AnyHostMemory(bool),
    /// Something that is not known, for the argument at this index if any.
    Unknown(Option<usize>),
}

/// What a call other than an enqueue does to a command buffer.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Change<'a> {
    /// The driver has made it, for this queue if it has just one.
    Created { queue: Option<usize> },
    /// The driver has recorded a command. A *sync point* names a recorded command, as an event names an enqueued one.
    Recorded { work: Work<'a>, waits: &'a [u32], sync_point: Option<u32> },
    /// It has gained or changed commands in a way that is not known.
    Unknown,
    /// The program is about to end the recording.
    Finalize,
    /// The program is about to add a reference.
    Retain,
    /// The program is about to give up a reference.
    Release,
}
