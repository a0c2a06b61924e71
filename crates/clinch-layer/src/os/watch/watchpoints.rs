//! Hardware watchpoints, by `perf_event_open`. They raise `SIGTRAP` just after an access.

use std::ffi::c_int;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use clinch_model::judge::{WATCHPOINTS, Word};
use clinch_model::region::Span;
use rustix::fs::OFlags;

use super::limits::{FIRST_DESCRIPTOR, MOST_THREADS};
use super::methods::Method;
use super::{observer, signals, stepping};
use crate::os::{files, signal_stack, threads};

/// Marks the signals of our watchpoints. The low byte is the length.
const TAG: u64 = u64::from_be_bytes(*b"clinch\0\0");

/// The open events of each register, or 0. The child of a fork must close them without a lock.
static DESCRIPTORS: [[AtomicI32; MOST_THREADS]; WATCHPOINTS] =
    [const { [const { AtomicI32::new(0) }; MOST_THREADS] }; WATCHPOINTS];
static REFUSED: AtomicBool = AtomicBool::new(false);

/// Grows the table of descriptors to where ours will be. Call this before there are threads: with some, the kernel takes
/// 10 to 20 ms over it.
pub fn make_room() {
    let root = files::open(Path::new("/"), OFlags::PATH);
    drop(root.map(|root| rustix::io::fcntl_dupfd_cloexec(root, FIRST_DESCRIPTOR)));
}

/// Puts the watchpoint of one register on a word, or takes it off.
pub fn set(register: usize, word: Option<&Word>) {
    close(&DESCRIPTORS[register]);
    let Some(word) = word else { return };
    arm(word, &DESCRIPTORS[register]);
    if !work() && !stepping::works() {
        observer().unchecked(
            "this process has neither watchpoints nor stepping, so early reads are seen only on whole pages",
        );
    }
}

/// Whether the system gives this process watchpoints, as far as is known.
pub fn work() -> bool {
    Method::Watchpoints.is_allowed() && !REFUSED.load(Relaxed)
}

/// Ends every watchpoint, without a lock. `false` if there is none.
pub fn close_all() -> bool {
    let any = DESCRIPTORS.iter().flatten().any(|descriptor| descriptor.load(Relaxed) != 0);
    DESCRIPTORS.iter().for_each(|register| close(register));
    any
}

/// The word behind a `SIGTRAP`, if one of our watchpoints raised it. The span is empty if the signal is stale.
pub fn hit(info: &libc::siginfo_t) -> Option<Span> {
    #[repr(C)]
    struct PerfSignal {
        head: [c_int; 4],
        address: usize,
        data: u64,
        kind: u32,
        was_blocked: u32,
    }
    // SAFETY: this is how the kernel lays out the start of a `siginfo_t` with this code.
    let perf = (info.si_code == libc::TRAP_PERF)
        .then(|| unsafe { &*std::ptr::from_ref(info).cast::<PerfSignal>() })?;
    let length = if perf.was_blocked == 0 { perf.data as u8 } else { 0 };
    (perf.data & !0xff == TAG).then(|| perf.address..perf.address + usize::from(length))
}

fn arm(word: &Word, descriptors: &[AtomicI32]) {
    if !work() {
        return;
    }
    let (own, changes) = (threads::own_id(), threads::changes());
    // Where a correct program may trap, the signal must be sure of room on a stack.
    let threads = signals::threads_that_take_traps()
        .into_iter()
        .filter(|&id| word.strict || signal_stack::is_provided(id));
    for (thread, descriptor) in threads.zip(descriptors) {
        match open(word, thread) {
            Ok(opened) => descriptor.store(opened, Relaxed),
            Err(libc::ESRCH) => {}
            Err(error) => {
                // A debugger may have the registers for now, or the program all the descriptors.
                REFUSED.fetch_or(thread == own && !matches!(error, libc::ENOSPC | libc::EMFILE), Relaxed);
                observer().unchecked(&format!(
                    "the system refuses watchpoints ({}), so an early read outside whole pages is seen only soon \
                     after an OpenCL call; they need Linux 5.13 and `kernel.perf_event_paranoid` at 2 or less",
                    std::io::Error::from_raw_os_error(error).kind()
                ));
            }
        }
    }
    if threads::changes() != changes && signals::some_thread_blocks(libc::SIGTRAP) {
        close(descriptors);
    }
}

fn open(word: &Word, thread: libc::pid_t) -> Result<c_int, c_int> {
    const BREAKPOINT: u64 = 5;
    const CLOSE_ON_EXEC: u64 = 8;
    // inherit, exclude_kernel, exclude_hv, inherit_thread, remove_on_exec, sigtrap
    const FLAGS: u64 = 1 << 1 | 1 << 5 | 1 << 6 | 1 << 35 | 1 << 36 | 1 << 37;
    let length = word.bytes.len() as u64;
    // A `perf_event_attr`, as 64-bit words.
    let mut attributes = [0u64; 16];
    attributes[0] = BREAKPOINT | (size_of_val(&attributes) as u64) << 32;
    attributes[2] = 1; // sample_period
    attributes[5] = FLAGS;
    attributes[6] = if word.reads { 3 } else { 2 } << 32; // bp_type
    attributes[7] = word.bytes.start as u64;
    attributes[8] = length;
    attributes[15] = TAG | length; // sig_data
    // SAFETY: the attributes outlive the call, and the descriptors are ours.
    unsafe {
        let low =
            libc::syscall(libc::SYS_perf_event_open, &attributes, thread, -1, -1, CLOSE_ON_EXEC) as c_int;
        if low < 0 {
            return Err(*libc::__errno_location());
        }
        let high = libc::syscall(libc::SYS_fcntl, low, libc::F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR) as c_int;
        // The limit on descriptors may be lower than that. Those of the standard streams must stay free all the same.
        if high < 0 && low > libc::STDERR_FILENO {
            return Ok(low);
        }
        libc::syscall(libc::SYS_close, low);
        if high < 0 { Err(libc::EMFILE) } else { Ok(high) }
    }
}

fn close(descriptors: &[AtomicI32]) {
    const PERF_EVENT_IOC_ID: libc::Ioctl = 0x8008_2407;
    for descriptor in descriptors.iter().map(|slot| slot.swap(0, Relaxed)).filter(|&open| open != 0) {
        // SAFETY: the request fills one word. It fails if the program has reused the number, which is then left.
        unsafe {
            if libc::syscall(libc::SYS_ioctl, descriptor, PERF_EVENT_IOC_ID, &mut 0u64) == 0 {
                libc::syscall(libc::SYS_close, descriptor);
            }
        }
    }
}
