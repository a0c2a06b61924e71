//! The checker's tuning constants, each with its reason.
//!
//! Most are sizes of tables, which keep its memory and its time for one call bounded. Past such a limit the checker
//! forgets, or assumes more order than there is. So it may miss a bug, but never invents one.

use std::time::Duration;

// The order of commands.

/// A vector clock with more entries is rounded up to whole queues, since every command copies its clock.
pub const MOST_SEQUENCES: usize = 128;
/// A command behind more unset user events counts as blocked until all user events are set, for the same reason.
pub const MOST_BLOCKERS: usize = 32;
/// A program may poll its commands and never wait. A queue remembers this many strands of such commands.
pub const MOST_STRANDS: usize = 1 << 16;
/// Unfinished accesses that one object remembers for each queue. A new access is compared with each.
pub const MOST_ACCESSES: usize = 256;
/// Races whose verdict waits for a user event. Programs have few such events at a time.
pub const MOST_UNDECIDED: usize = 1024;
/// Commands that wait for an unflushed command of another queue. Each blocking call searches them.
pub const MOST_LINKS: usize = 256;
/// Pending commands of an out-of-order queue that are kept for `exit-in-flight`, which names only one.
pub const MOST_PENDING: usize = 64;
/// Commands behind user events that are kept, to name the user of an object that is released too soon.
pub const MOST_BLOCKED: usize = 256;

// Objects.

/// Released handles that are kept for `use-after-release`. Stale handles are nearly always recent ones.
pub const MOST_RELEASED: usize = 1 << 15;
/// Places that retained an object. A leak quotes each, and more would only lengthen the report.
pub const MOST_RETAINERS: usize = 3;
/// A call site that loses more references than this is not leaving a few objects on purpose, and gets an error.
pub const MOST_HARMLESS_LEAKS: u64 = 4;
/// The same for objects that are all made with no command in between, as a table is.
pub const LARGEST_TABLE: u64 = 32;
/// Arguments of one kernel that were set and not yet launched by the same thread: some dozens for each of a few threads.
pub const MOST_UNLAUNCHED: usize = 512;
/// Threads that are remembered as launching one kernel. Two are enough to show a race.
pub const MOST_LAUNCHERS: usize = 64;
/// Failed calls that a retry may still make up for. When there are more, all are reported.
pub const MOST_UNRECOVERED: usize = 1024;
/// Commands of one command buffer. Every replay goes through them all.
pub const MOST_RECORDED: usize = 1 << 16;

// Host memory.

/// Ranges of host memory that pending commands use. A `free` of such memory searches them.
pub const MOST_LOANS: usize = 1024;
/// A loan that repeats one of this many latest loans replaces it, so that a loop does not fill the table.
pub const RECENT_LOANS: usize = 8;
/// Words of a native kernel's arguments that are taken for pointers. Such blocks are small structs.
pub const MOST_POINTEES: usize = 8;
/// Pending kernels that may reach any USM. A `free` of such memory names one of them.
pub const MOST_INDIRECT: usize = 64;
/// Guarded ranges. Each command that uses host memory searches them.
pub const MOST_GUARDS: usize = 256;
/// The index of guarded and accessed memory is made afresh after this many additions, which drops what has ended.
pub const INDEX_LIFE: usize = 512;
/// The latest guards, which share the watchpoints and against which stepping compares every instruction.
pub const WINDOW_GUARDS: usize = 16;
/// Unmapped parts of one object that are guarded. Each costs a hash at every command on the object.
pub const MOST_GUARDED_PARTS: usize = 4;
/// Separate ranges of one object that are known to be newer on the device. Few programs write more between two maps.
pub const MOST_STALE: usize = 16;
/// Allocations before an address that are searched for one that reaches over it. They seldom overlap.
pub const LOOK_BACK: usize = 8;
/// For how many calls the memory of a released object is watched. After that the program may well have reused it.
pub const RELEASED_CALLS: u64 = 16;
/// After this many loads that the program may not use, a guard is given up, since each load costs a signal.
pub const MOST_DOUBTFUL_READS: u32 = 32;
/// The most bytes that are hashed of a range that is watched closely: about a millisecond's worth.
pub const HASHED_CLOSELY: usize = 8 << 20;
/// The most bytes that are hashed of any other range: less than an enqueue costs.
pub const HASHED_ROUTINELY: usize = 16 << 10;

// Sampling.

/// A call site is watched closely this many times, whatever that costs, so that a plain bug shows on every run.
pub const SURE_TIMES: u32 = 2;
/// It is watched closely this many times in all while the allowance lasts, for bugs of a loop's early turns.
pub const FIRST_TIMES: u32 = 32;
/// The allowance at the start, which is what a short test can afford.
pub const FIRST_ALLOWANCE: u32 = 48;
/// The allowance grows by one in this time, which keeps its cost under a tenth of the run.
pub const TIME_FOR_ALLOWANCE: Duration = Duration::from_millis(3);
/// Beyond that, close watching may take the running time divided by this.
pub const TIME_SHARE: u32 = 32;
/// What close watching is taken to cost apart from what is measured: the signals, and undoing it.
pub const CLOSE_OVERHEAD: Duration = Duration::from_micros(200);
/// The most that one measurement may put close watching in debt, so that one long kernel does not end it for good.
pub const LONGEST_DEBT: Duration = Duration::from_millis(20);
/// The code after a call site is stepped through this many times. Later turns of a loop run the same code.
pub const FIRST_WINDOWS: u32 = 3;
/// The same after a non-blocking read, since only stepping sees a read from the middle of a small result.
pub const FIRST_WINDOWS_OF_READS: u32 = 16;
/// Launches from one call site that pause, in a program with threads. A race on arguments shows within a few.
pub const FIRST_PAUSES: u32 = 16;
/// The same for all call sites together, which comes to 50 ms.
pub const MOST_PAUSES: u32 = 256;
/// Launches that wait for an overwritten argument to change again. A correct program that hands a kernel from thread to
/// thread waits out each of them.
pub const MOST_LONG_PAUSES: u32 = 8;
/// Releases of events from one call site whose stacks are kept. A stack is a large part of a launch's cost.
pub const FIRST_RELEASES: u32 = 1024;
/// Callbacks from one call site that are held back, so that the code after that call still meets the guards.
pub const LATE_CALLBACKS: u32 = 2;
/// Call sites whose turns are counted. When there are more, counting starts again.
pub const MOST_CALL_SITES: usize = 1 << 14;

// The bounds of host memory.

/// The heap may be searched for this long at first, to find the block around a pointer that is not at its start.
pub const FIRST_SEARCHES: Duration = Duration::from_millis(10);
/// Beyond that, such searches may take the running time divided by this.
pub const SEARCH_SHARE: u32 = 64;
/// Overruns that one call site may be suspected of. Each suspicion costs a search, whatever the time.
pub const MOST_SUSPICIONS: u32 = 4;

// Trials.

/// Separate ranges that are kept of an object's unset or changed bytes: a megabyte's worth. Bytes past them count as set.
pub const MOST_SPANS: usize = 1 << 16;
/// A launch that repeats an earlier one with new values is always tried this many times, since values are often sizes.
pub const SURE_VALUES: u32 = 4;
/// Further such trials may take this long at first, which covers every turn of a short test's loops.
pub const FIRST_REPEATS: Duration = Duration::from_millis(300);
/// Beyond that they may take the running time divided by this.
pub const REPEAT_SHARE: u32 = 8;
/// A launch that repeats the values too differs only in its data. After this many it gets a quarter of that share alone,
/// and so it does at once if that many would not fit into the first allowance.
pub const FIRST_EQUAL_REPEATS: u32 = 16;
/// A trial copies and compares this many bytes in a few milliseconds.
pub const LITTLE_MEMORY: usize = 4 << 20;
/// Kinds of launch that are remembered. When there are more, each is tried anew.
pub const MOST_SHAPES: usize = 1 << 14;
/// Copies whose memory is kept for later trials: those of a few launches.
pub const MOST_SPARES: usize = 32;
/// Their bytes together. The program must not miss that much, and larger launches are tried too seldom to gain.
pub const MOST_SPARE_BYTES: usize = 64 << 20;

// Waits.

/// One look at the status of an unflushed command is harmless. This many are a loop that waits for it.
pub const POLLS_OF_A_LOOP: u32 = 4;
/// Missing flushes that another thread may yet make up for.
pub const MOST_DEFERRED_FLUSHES: usize = 64;
/// After this long, a wait that may never end counts as a finding if the process dies in it.
pub const STALL: Duration = Duration::from_secs(1);
/// After this long, the user is told of it at once, since they are probably wondering.
pub const LONG_STALL: Duration = Duration::from_secs(10);
