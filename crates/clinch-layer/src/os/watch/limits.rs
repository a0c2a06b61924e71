//! The tuning constants of the methods of watching, each with its reason.

#![cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "most are about stepping"))]

use std::time::Duration;

/// The bytes of one sample of a large range: a cache line, which costs no more to hash than one byte of it.
pub const SAMPLE: usize = 64;
/// Rows of a rectangle that get page protection. Each costs two system calls.
pub const MOST_PROTECTED_ROWS: usize = 16;
/// Ranges that are protected at one time. Each splits a mapping of the process, and a fault searches them all.
pub const MOST_PROTECTED: usize = 128;
/// Threads that get watchpoints. Each costs a system call and a descriptor for every word.
pub const MOST_THREADS: usize = 8;
/// The layer's descriptors are moved up here where the limit allows, so that those of the program keep their usual numbers.
pub const FIRST_DESCRIPTOR: i32 = 512;
/// Signal masks also change in ways that are not interposed, so a survey of them is trusted for no longer than this.
pub const SURVEY_LIFE: Duration = Duration::from_millis(50);

/// The steps after the first call from a site whose reads only stepping sees: enough to get through a `printf`.
pub const LONG_WINDOW: u32 = 8_000;
/// The same after its later calls, which run much the same code.
pub const SHORT_WINDOW: u32 = 1_000;
/// The steps after any other call, where stepping only tells the place of what other methods find anyway.
pub const SHORTEST_WINDOW: u32 = 200;
/// The steps that a process has at first. In a virtual machine one takes 15 us, so these take 30 ms.
pub const FIRST_STEPS: u64 = 2_000;
/// The first windows of new call sites may borrow this many more, so that repeats at old ones cannot leave them none.
pub const RESERVED_STEPS: u64 = 2_000;
/// A young process earns a step in this time, which makes a short test a quarter slower at most.
pub const TIME_FOR_EARLY_STEP: Duration = Duration::from_micros(80);
/// After this many steps, most programs have shown all their call sites.
pub const EARLY_STEPS: u64 = 60_000;
/// From then on it earns a step in this time, which costs a twentieth of the run.
pub const TIME_FOR_LATER_STEP: Duration = Duration::from_micros(320);

/// How many instructions a loaded value is followed through on each path. That covers the body of a small loop.
pub const FOLLOWED_INSTRUCTIONS: usize = 32;
/// How many branches it is followed through. Each doubles the work, which is done in a signal handler.
pub const FOLLOWED_BRANCHES: u32 = 2;
