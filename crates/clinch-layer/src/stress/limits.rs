//! The tuning constants of `stress`, each with its reason.

use std::time::Duration;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn us(count: u64) -> Duration {
    Duration::from_micros(count)
}

// Choices.

/// The first seeds each play one pure strategy, which finds most bugs of a short program at once. They do so for this
/// many choices, and then mix strategies like every other seed.
pub const PURE_CHOICES: u64 = 32;
/// With this many commands held back, the older half runs, so that memory stays bounded.
pub const MOST_HELD: usize = 256;
/// In-order queues that stand in for one out-of-order queue. Few bugs need more commands side by side.
pub const MOST_STAND_INS: usize = 8;

// Memory.

/// Larger objects and mappings get neither junk nor fresh pages, which would take longer than the program's work.
pub const LARGEST_JUNK: usize = 64 << 20;
/// When released objects of this many bytes wait for their commands, those run, so that the device does not fill up.
pub const MOST_RELEASED_BYTES: usize = 256 << 20;
/// SVM allocations that are hidden. Each costs two system calls for every batch of commands.
pub const MOST_HIDDEN: usize = 32;
/// An SVM allocation of up to this many pages is made to start a page. Most of a larger one is hidden anyway.
pub const SEARCHED_PAGES: usize = 16;
/// That is done for this many allocations, as each takes many tries.
pub const MOST_SEARCHES: usize = 32;
/// The tries for one allocation. Blocks are aligned to 128 bytes, so one in 32 should succeed.
pub const MOST_TRIES: usize = 200;

// Waiting threads.

/// PoCL 7 takes a command buffer for pending a little longer than its event. A replay is tried again for this long.
pub const REPLAY_PATIENCE: Duration = ms(200);
/// The longest that a waiting thread sleeps, since some drivers give no callback when a command fails.
pub const LONGEST_SLEEP: Duration = ms(5);
/// The shortest, which is about as long as a short command takes.
pub const SHORTEST_SLEEP: Duration = us(50);
/// A waiting thread gives way to one that is busy enqueueing for at most this long, so that the run goes on.
pub const GIVE_WAY: Duration = ms(20);
/// That other thread counts as busy for this long after an enqueue, which covers a slice of the system's scheduler.
pub const GIVE_WAY_AFTER_ENQUEUE: Duration = ms(4);
/// How often the waiting thread looks meanwhile: about as long as an enqueue takes here.
pub const GIVE_WAY_STEP: Duration = us(50);

// Callbacks.

/// Long enough for a thread that was waiting to get ahead of a callback.
pub const LONG_DELAY: Duration = ms(8);
/// Only this many batches of callbacks are that late, so that a program with many stays fast.
pub const LONG_DELAYS: u64 = 16;
/// The delay of the others.
pub const SHORT_DELAY: Duration = us(50);
/// The longest wait for callbacks to return. One may need a lock that the waiting thread holds.
pub const LONGEST_DRAIN: Duration = ms(1000);
/// The time that `CL_RUNNING` callbacks get before their command starts: their delay, and some work.
pub const HEAD_START: Duration = ms(30);

// The background thread.

/// How often it looks at the commands.
pub const TICK: Duration = ms(10);
/// Flushed commands run once the host has made no call for this long. It is no round number, so that a program's own
/// sleeps fall clearly on one side of it.
pub const QUIET: Duration = ms(140);
/// The same on the seeds that play a busy device, until it first passes. It outlasts a sleep of a second.
pub const LONG_QUIET: Duration = ms(1500);
/// The same for commands with callbacks. It halves each time, since the host is evidently waiting for them.
pub const QUIET_FOR_CALLBACKS: Duration = ms(36);
/// A host that is computing, or waiting for a processor, gets this many times longer.
pub const RUNNING_FACTOR: u32 = 4;
/// However active the host is, flushed commands run within two rounds. Only time in which nothing runs counts.
pub const ROUND: Duration = ms(700);
/// A round ends after this long even if commands run all the time.
pub const LONGEST_ROUND: Duration = ms(10_000);
/// A started command that the driver leaves queued for this long depends on one that is still held back. This too
/// halves each time.
pub const HELD_BY_DRIVER: Duration = ms(64);
/// Those times halve down to this, below which a sleep is not accurate.
pub const SHORTEST_PATIENCE: Duration = us(200);
/// A command that runs for this long may be waiting for another, so others go on beside it.
pub const SLOW_COMMAND: Duration = ms(3000);

// Calls that block in the driver.

/// How often calls to the driver are looked at.
pub const BLOCKED_TICK: Duration = ms(20);
/// A call that takes this long while no command runs counts as blocked. It halves each time for that function, so that
/// a program which makes the call in every frame is not slow.
pub const BLOCKED_AFTER: Duration = ms(1000);
/// It halves down to this, which an ordinary call does not reach.
pub const BLOCKED_SOONEST: Duration = us(500);
/// The same for calls that compile. How long they take depends on caches, which must not decide the order.
pub const BUILD_BLOCKED_AFTER: Duration = ms(30_000);

// Stalls on a command that was never flushed.

/// How often threads are examined, which takes several reads from `/proc` each.
pub const STALL_PERIOD: Duration = ms(100);
/// After this long a stall explains the run, if the program's own alarm or the time limit ends it.
pub const SUSPECT_AFTER: Duration = ms(1000);
/// After this long in a blocking call, with every other thread parked, nothing can flush any more.
pub const CERTAIN_AFTER: Duration = ms(500);
/// The same for polls and callbacks, and when some threads wait with a time limit, as those of runtimes do.
pub const LIKELY_AFTER: Duration = ms(4000);
/// A thread that computes for longer than this between polls has other work, and may finish it.
pub const WORK_BETWEEN_POLLS: Duration = us(300);

// The exit.

/// How long an exiting process waits for started commands, and keeps further ones from starting.
pub const EXIT_PAUSE: Duration = ms(2000);
/// How long the process stays after its last destructor, for the commands that run during the exit.
pub const LONGEST_STAY: Duration = ms(1000);
/// How often it looks meanwhile.
pub const EXIT_STEP: Duration = us(200);
