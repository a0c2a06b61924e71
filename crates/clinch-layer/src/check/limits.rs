//! The tuning constants of the checker's dealings with the driver, each with its reason. Those of its reasoning are in
//! `clinch_model::limits`, and those of the methods of watching in `os::watch::limits`.

use std::time::Duration;

/// A command that takes longer to complete early may be waiting for the host in some way that the checker cannot see.
pub const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// The same while a callback runs, which may hold up the driver while it waits for a lock that this thread has.
pub const LONGEST_WAIT_BESIDE_CALLBACK: Duration = Duration::from_millis(20);
/// For this long such a wait only yields the processor. A sleep would take longer than a small command does.
pub const LONGEST_SPIN: Duration = Duration::from_micros(200);
/// After that it sleeps for an eighth of the time so far, but at most this long.
pub const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// A trial waits this long for the commands before its launch. One of them may be waiting for the host, so there is a limit.
pub const LONGEST_WAIT_FOR_TRIAL: Duration = Duration::from_secs(20);
/// The quarters of a device's memory that the program's objects and a trial's copies may take together. The rest is for the
/// driver, which needs some for each process.
pub const QUARTERS_OF_DEVICE: usize = 3;

/// A launch in a program with threads pauses this long, which is enough for another thread to set an argument.
pub const PAUSE: Duration = Duration::from_micros(200);
/// One launch pauses at most this often, for about 50 ms in all. Another thread gets its turn by then, on a busy machine too.
pub const PAUSES_OF_A_LAUNCH: u32 = 200;
/// No driver takes an argument this large, so its bytes need not be there.
pub const LARGEST_ARGUMENT: usize = 1 << 16;
/// Of a longer argument only this many bytes are read, in case its size is the program's mistake.
pub const ARGUMENT_BYTES: usize = 64;

/// A callback that is held back waits this long, which is enough for the program to get to its next statements.
pub const CALLBACK_DELAY: Duration = Duration::from_millis(5);
/// It waits on while the program is stepped through, but no longer than this.
pub const LONGEST_CALLBACK_DELAY: Duration = Duration::from_millis(200);

/// How often the watchdog looks at waits that may never end.
pub const WATCHDOG_PERIOD: Duration = Duration::from_millis(100);
/// How many looks in a row must find every thread stuck. One could catch them between two steps.
pub const WATCHDOG_LOOKS: u32 = 5;
