//! What a checked process and its trial process say to each other, under `clinch check --kernels`.
//!
//! A **trial** runs a launch on copies of its memory, in a process of its own, to see what the kernel does to that
//! memory. A **block** is the copy of one buffer, image or allocation. Its **margins** are the addresses before and after
//! it, and **junk** is a known byte that stands in for bytes which the kernel should not use.
//!
//! The checked process sends a [`Hello`], and then [`Request`]s. Each of those gets a [`Reply`].

use std::ffi::OsString;
use std::io::{self, Read};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::command::Grid;
use crate::limits::{MOST_SPARE_BYTES, MOST_SPARES};
use crate::region::Spans;

/// The environment variable that names the directory with the [`SOCKET`]. It is set only if trials are wanted.
pub const DIRECTORY_VARIABLE: &str = "CLINCH_TRIALS";

/// The socket on which the `clinch` program listens. It starts a trial process for each connection.
pub const SOCKET: &str = "socket";

/// The environment variable that gives the seconds for which a kernel may run in a trial.
pub const SECONDS_VARIABLE: &str = "CLINCH_TRIAL_SECONDS";

/// What a trial process needs in order to find the same drivers and headers as the program.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The program's environment when it first used OpenCL.
    pub environment: Vec<(OsString, OsString)>,
    /// The file of its OpenCL loader.
    pub loader: OsString,
    /// Whether margins may be inaccessible pages.
    pub may_protect: bool,
}

/// Names a device in a way that holds in another process.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeviceName {
    /// The name of its platform.
    pub platform: String,
    /// Its own name.
    pub device: String,
    /// Its place among the devices of the platform.
    pub index: usize,
}

/// What a program is built from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Code {
    /// Its source, or the driver's binary.
    pub bytes: Vec<u8>,
    /// Which of those.
    pub is_binary: bool,
    /// Its build options.
    pub options: Vec<u8>,
    /// Where relative paths of headers start.
    pub directory: OsString,
}

/// A message to the trial process.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Request {
    /// Chooses the program for the next launch, by a number that stands for one build of it.
    Choose { device: DeviceName, build: u64, code: Option<Code> },
    /// Asks for a trial. The bytes of each block follow this message.
    Try(Launch),
}

/// A message from the trial process.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Reply {
    /// The program is chosen.
    Ready,
    /// It does not have that build.
    NeedsCode,
    /// What a trial showed. If it `ends`, a kernel has left the process unfit for more.
    Tried { verdict: Verdict, ends: bool },
    /// The kernel crashed on a block that was not aligned. The process ends, and another may try it aligned.
    NeedsAlignment,
    /// The kernel crashed, and nothing tells where. The process ends.
    Crashed,
    /// The driver finds the sizes of the launch invalid.
    Refused,
    /// Nothing was learnt. The `reason` completes "the kernel was not tried, because ...".
    Failed { reason: String, ends: bool },
}

impl Reply {
    /// Whether the trial process ends after it.
    pub fn is_last(&self) -> bool {
        matches!(
            self,
            Reply::Tried { ends: true, .. }
                | Reply::Failed { ends: true, .. }
                | Reply::NeedsAlignment
                | Reply::Crashed
        )
    }
}

/// A launch, with all its arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The name of the kernel.
    pub kernel: String,
    /// Its sizes.
    pub grid: Grid,
    /// One for each parameter.
    pub arguments: Vec<Argument>,
    /// The memory that they name.
    pub blocks: Vec<Block>,
    /// Whether each block must start at an address as aligned as a driver would make it.
    pub needs_alignment: bool,
}

/// The value of one parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Argument {
    /// A value. That of a null pointer is zeros.
    Bytes(Vec<u8>),
    /// This many bytes of local memory, or a null pointer.
    Absent(usize),
    /// A sampler: whether its coordinates are normalized, its addressing mode and its filter mode.
    Sampler([u32; 3]),
    /// The memory of the launch's `block`, from `offset` on.
    Memory { block: usize, offset: usize },
}

/// The memory that one or more arguments name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    /// Its bytes.
    pub size: usize,
    /// What it is.
    pub form: Form,
    /// The bytes of what the parameter points to, or 1 if that is not known.
    pub element: usize,
    /// How many bytes count as changed together. A store may leave some bytes of a number as they were.
    pub grain: usize,
    /// The bytes that get junk: those that nothing has set, or all if kernels must not read it.
    pub junked: Spans,
    /// Whether kernels must not read it.
    pub is_write_only: bool,
}

/// The kinds of block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Form {
    /// A buffer or a sub-buffer.
    Buffer,
    /// An allocation that is reached by a pointer.
    Pointer,
    /// An image, with OpenCL's numbers for its `kind`, its `format` and its access `flags`. Its `size` is in pixels, and
    /// the layers of an array lie along the axis after the last of one layer.
    Image { kind: u32, format: [u32; 2], flags: u64, size: [usize; 3] },
}

/// What a trial showed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    /// One for each block. Empty if the kernel never ran to its end.
    pub blocks: Vec<Outcome>,
    /// The accesses outside each block, with its number.
    pub overruns: Vec<(usize, Overrun)>,
    /// The blocks whose junk made a difference.
    pub dependences: Vec<Dependence>,
    /// Whether the results differ between runs on equal bytes, which hides a dependence on junk.
    pub varies: bool,
    /// Whether reads of the margins were seen as they happened, and not only by their effect on the results.
    pub saw_reads: bool,
}

/// What a kernel did to one block.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Whether it wrote to it. `None` if no byte changed, but it may have stored the values that were there.
    pub wrote: Option<bool>,
    /// The elements that changed, or the first of them if they are very scattered.
    pub changed: Spans,
    /// Those of the junked bytes that still hold junk.
    pub still_junk: Spans,
}

/// An access outside a block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overrun {
    /// Whether it writes.
    pub writes: bool,
    /// Whether it lies before the block's start, and not past its end.
    pub is_before: bool,
    /// Its bytes, counted from the block's first. Of a read at most one is known.
    pub bytes: Option<Range<isize>>,
}

/// The junk in one block made a difference.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dependence {
    /// That block.
    pub source: usize,
    /// Whether it made the kernel crash, run on, or leave its blocks.
    pub misleads: bool,
    /// The blocks in which it made a difference.
    pub results: Vec<Influence>,
}

/// The bytes of one block that depend on junk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Influence {
    /// That block.
    pub block: usize,
    /// Those that hold the junk itself, as after a copy.
    pub copied: Spans,
    /// Those that were computed from it.
    pub computed: Spans,
}

/// Memory for the bytes of blocks, which is used again, since page faults take longer than the copying itself.
pub struct Spares(Vec<Vec<u8>>);

impl Spares {
    /// One with nothing in it.
    pub const EMPTY: Spares = Spares(Vec::new());

    /// A vector of this length, with any contents.
    pub fn take(&mut self, length: usize) -> Option<Vec<u8>> {
        Some(self.0.remove(self.0.iter().rposition(|bytes| bytes.len() == length)?))
    }

    /// Keeps these, and forgets the oldest beyond [`MOST_SPARES`] or [`MOST_SPARE_BYTES`].
    pub fn keep(&mut self, used: Vec<Vec<u8>>) {
        self.0.extend(used.into_iter().filter(|bytes| bytes.len() <= MOST_SPARE_BYTES));
        while self.0.len() > MOST_SPARES || self.0.iter().map(Vec::len).sum::<usize>() > MOST_SPARE_BYTES {
            self.0.remove(0);
        }
    }
}

/// A message as it is sent: its length, and then its bytes.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let bytes = postcard::to_allocvec(message).expect("every message can be serialized");
    [&bytes.len().to_ne_bytes()[..], &bytes].concat()
}

/// Takes one message from `source`.
pub fn decode<T: DeserializeOwned>(source: &mut impl Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; size_of::<usize>()], Vec::new());
    source.read_exact(&mut length)?;
    source.take(usize::from_ne_bytes(length) as u64).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes)
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error.to_string()))
}
