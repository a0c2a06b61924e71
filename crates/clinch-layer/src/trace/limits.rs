//! The tuning constants of the recorder, each with its reason. Times are in nanoseconds.

/// Queries from one place that follow each other this closely are one entry, or a polling loop would fill the log.
pub const POLLING_GAP: u64 = 100_000;
/// How far the log may lag behind such a loop, which is what a crash in it can lose.
pub const LONGEST_LAG: u64 = 1_000_000;
/// While the program only enqueues, the events of its commands are looked at this often, so that they do not pile up.
pub const SWEEP_PERIOD: u64 = 200_000;
/// How many unfinished commands of an out-of-order queue one such look goes past. Each costs a query.
pub const OUT_OF_ORDER_MISSES: usize = 8;

/// The most characters of a name that are logged. An entry must fit in one chunk of the log.
pub const LONGEST_NAME: usize = 1024;
/// The most events of one wait list that are logged, for the same reason.
pub const MOST_WAITS: usize = 1 << 16;

/// Smaller uploads are not worth avoiding, so they are not hashed.
pub const SMALLEST_HASHED: usize = 16 << 10;
/// A larger upload is hashed in full only if its sample has been seen before.
pub const ALWAYS_HASHED: usize = 1 << 20;
/// The places of an upload that make up its sample. Together they cost less than the enqueue.
pub const SAMPLES: usize = 32;
/// The bytes at each place: a cache line.
pub const SAMPLE_BYTES: usize = 64;
/// Samples that are remembered, so that memory stays bounded.
pub const MOST_REMEMBERED: usize = 1 << 16;
/// The bytes that may be hashed in full at first, unless two uploads are more: some milliseconds' worth.
pub const FIRST_ALLOWANCE: u64 = 128 << 20;
/// That allowance grows by one byte in this time, which keeps hashing to a hundredth of the run.
pub const TIME_FOR_A_BYTE: u64 = 8;
