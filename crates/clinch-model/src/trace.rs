//! What a traced process writes to its log. Both ends come from one build, so this is no stored format.
//!
//! A log is a file of chunks, each a run of [`Entry`]s in postcard's encoding. Handles are written as they are, and
//! the `clinch` program works out what they meant by replaying the entries in order.

use serde::{Deserialize, Serialize};

use crate::StackId;

/// The environment variable that names the directory for the logs.
pub const DIRECTORY_VARIABLE: &str = "CLINCH_TRACE_DIRECTORY";

/// The environment variable that, if set, asks for the [`Content`] of uploads.
pub const CONTENT_VARIABLE: &str = "CLINCH_TRACE_CONTENT";

/// The size of a chunk. No entry crosses from one into the next.
pub const CHUNK_BYTES: usize = 1 << 20;

/// A log ends after this many chunks.
pub const MOST_CHUNKS: usize = 256;

/// The status of a call that returned a null pointer.
pub const RETURNED_NULL: i32 = 1;

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Runs a kernel.
    Kernel,
    /// Moves bytes from the host to the device.
    Upload,
    /// Moves bytes from the device to the host.
    Download,
    /// Copies between memory objects.
    Copy,
    /// Fills a memory object.
    Fill,
    /// Maps a memory object.
    Map,
    /// Unmaps one.
    Unmap,
    /// Moves memory objects to a device or the host.
    Migrate,
    /// Only orders other commands, or hands objects over.
    Marker,
}

/// As much of a command as a timeline shows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// What it does.
    pub kind: Kind,
    /// Its kernel or image, or 0.
    pub object: usize,
    /// Work items, bytes or pixels in each dimension.
    pub size: [usize; 3],
    /// Whether they are pixels.
    pub is_in_pixels: bool,
    /// The host memory that it transfers or unmaps, or 0.
    pub host: usize,
    /// Whether its call waits for it.
    pub blocking: bool,
}

/// Hashes of the bytes that a call sent to the device.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Content {
    /// How many bytes there were.
    pub bytes: usize,
    /// Of their number and a few places among them.
    pub sample: u64,
    /// Of them all, if there was time.
    pub whole: Option<u64>,
}

/// A command's times on its device's own clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DeviceTimes {
    /// When it was enqueued.
    pub queued: u64,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
}

/// One step of a process. An entry with a `thread` belongs to the innermost call that this thread has entered and
/// not left. A `time` is in nanoseconds of the monotonic clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Entry {
    /// The rest of the chunk is unused. This is a zero byte, so it is also what an unfinished entry begins with.
    End,
    /// The call of that `number` began, to that `function`, with `object` as its first argument.
    Enter { thread: u32, function: u16, number: u64, stack: StackId, object: usize, time: u64 },
    /// Later entries mean the function of this `name` by this `number`.
    Function { number: u16, name: String },
    /// The call returned.
    Leave { thread: u32, status: i32, time: u64 },
    /// The query that the thread last left was made `count` more times, the last of which returned at `time`.
    Again { thread: u32, count: u32, time: u64 },
    /// The call is about to enqueue a command that `waits` for these events.
    Command { thread: u32, queue: usize, summary: Summary, waits: Vec<usize> },
    /// It did so. The program got `event` and the `mapped` pointer, or 0.
    Enqueued { thread: u32, event: usize, mapped: usize },
    /// The call sent these bytes to the device.
    Sent { thread: u32, content: Content },
    /// The call is about to wait for these events.
    Awaits { thread: u32, events: Vec<usize> },
    /// The command that the call of that `number` enqueued is over.
    Finished { number: u64, status: i32, times: Option<DeviceTimes> },
    /// A queue exists, on the `device` of that `name`.
    Queue { handle: usize, out_of_order: bool, device: usize, name: String, shares_memory: bool },
    /// A kernel was made.
    Kernel { handle: usize, name: String },
    /// The call made a buffer, an SVM allocation, or an image with that many bytes to a `pixel`.
    Memory { thread: u32, handle: usize, bytes: usize, pixel: usize },
    /// The call freed memory that the driver had allocated.
    Freed { thread: u32, handle: usize },
    /// A user event was made.
    UserEvent { handle: usize },
    /// The program called an extension's function that enqueues commands, which the log will not show.
    Unseen { function: String },
}
