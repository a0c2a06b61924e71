//! The tuning constants of trials, each with its reason.

use std::time::Duration;

/// One kind of junk. As a number of any type it is 0, which decides a minimum and is harmless as an index.
pub const LOW_JUNK: u8 = 0;
/// The other. As a number of any type it is very large, which decides a maximum. As a `float` it is not NaN, which most
/// comparisons would treat like 0.
pub const HIGH_JUNK: u8 = 0x7f;

/// The inaccessible addresses on each side of a block. A 32-bit index that has wrapped stays inside them.
pub const REACH: usize = 64 << 30;
/// Blocks are put here, where no process has memory, so that a pointer which the program has stored never seems an overrun.
pub const FIRST_ADDRESS: usize = 0x3000_0000_0000;
/// A fault makes this much of a margin accessible, so that a long overrun needs few faults.
pub const OPENED: usize = 256 << 10;
/// After this many faults on one block the kernel is stopped, before it can use up the machine's memory.
pub const MOST_FAULTS: usize = 256;
/// The bounds of an accessible margin, which is otherwise a sixteenth of its block. The least holds a row of most images.
pub const MARGIN: std::ops::RangeInclusive<usize> = 64 << 10..=4 << 20;
/// The alignment of OpenCL's largest type, which every driver gives to a buffer.
pub const ALIGNMENT: usize = 128;

/// A kernel that runs longer is taken to be waiting for the host, unless the user sets another limit.
pub const LONGEST_RUN: Duration = Duration::from_secs(5);
/// A CPU's driver may compile a kernel at its first launch, which does not count as running.
pub const LONGEST_COMPILE: Duration = Duration::from_secs(120);
/// A later run of a trial may take ten times as long as the first, and this much more.
pub const SLACK: Duration = Duration::from_secs(2);
/// The process counts as stuck if it takes longer to copy and compare the blocks of one run, which allows for tens of gigabytes.
pub const LONGEST_STEP: Duration = Duration::from_secs(60);
/// The same for building a program.
pub const LONGEST_BUILD: Duration = Duration::from_secs(900);
/// How often a running kernel is looked at.
pub const TICK: Duration = Duration::from_millis(10);
/// The stack of the thread that launches. Some drivers run the kernel on it.
pub const STACK: usize = 64 << 20;

/// A difference must repeat this often to support a warning. A kernel with two equally likely results passes once in 1,000.
pub const REPEATS_FOR_WARNING: usize = 4;
/// The same for an error, which such a kernel passes once in 4,000,000.
pub const REPEATS_FOR_ERROR: usize = 10;

/// Programs that stay built. An older one is built again when it is needed.
pub const MOST_PROGRAMS: usize = 64;
