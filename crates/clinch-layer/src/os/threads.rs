//! The threads of the process: whose they are, and which signals they block.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use clinch_model::region::Span;
use libc::pid_t;

use super::{HOOKS, by_program, files, objects, signal_stack};

/// What a mode wants to hear of threads.
pub trait Observer: Sync {
    /// A thread of the program starts. A sanitizer may not know of it yet, so the C library must not be called.
    fn starts(&self);
    /// A thread that has called [`notice_end`] ends, other than by `exit`.
    fn ends(&self);
    /// The program is about to block these signals in this thread.
    fn blocks(&self, signals: Signals);
}

static OBSERVER: OnceLock<(&'static dyn Observer, Option<libc::pthread_key_t>)> = OnceLock::new();

/// The ids of the latest `N` threads of one kind. Some may have ended.
pub(super) struct Latest<const N: usize> {
    ids: [AtomicI32; N],
    count: AtomicUsize,
}

impl<const N: usize> Latest<N> {
    pub const fn new() -> Self {
        Latest { ids: [const { AtomicI32::new(0) }; N], count: AtomicUsize::new(0) }
    }

    fn slots(&self) -> impl Iterator<Item = &AtomicI32> {
        self.ids.iter().take(self.count.load(Relaxed))
    }

    pub fn add(&self, id: pid_t) {
        if !self.slots().any(|slot| slot.compare_exchange(0, id, Relaxed, Relaxed).is_ok()) {
            self.ids[self.count.fetch_add(1, Relaxed) % N].store(id, Relaxed);
        }
    }

    pub fn remove(&self, id: pid_t) {
        self.slots().filter(|slot| slot.load(Relaxed) == id).for_each(|slot| slot.store(0, Relaxed));
    }

    pub fn has(&self, id: pid_t) -> bool {
        self.slots().any(|slot| slot.load(Relaxed) == id)
    }
}

static STARTED_BY_DRIVER: Latest<2048> = Latest::new();
static RUN_ONLY_DRIVER: Latest<2048> = Latest::new();
static PROGRAM_HAS_THREADS: AtomicBool = AtomicBool::new(false);
static DRIVER_BLOCKS_FAULTS: AtomicBool = AtomicBool::new(false);
static CHANGES: AtomicU64 = AtomicU64::new(0);

thread_local! {
 static BIRTH: Cell<u64> = const { Cell::new(0) };
 static OF_DRIVER: Cell<bool> = const { Cell::new(false) };
}

/// A set of signals, as the kernel keeps it.
#[derive(Clone, Copy, Default)]
pub struct Signals(pub u64);

impl Signals {
    pub const ALL: Signals = Signals(u64::MAX);

    pub fn of(set: &libc::sigset_t) -> Signals {
        // SAFETY: the C library's set begins with the kernel's.
        Signals(unsafe { ptr::from_ref(set).cast::<u64>().read() })
    }

    pub fn only(signal: c_int) -> Signals {
        Signals(1u64.checked_shl((signal as u32).wrapping_sub(1)).unwrap_or(0))
    }

    pub fn has(self, signal: c_int) -> bool {
        self.0 & Signals::only(signal).0 != 0
    }

    /// Those that this thread blocks.
    pub fn blocked() -> Signals {
        Signals::default().apply(libc::SIG_BLOCK)
    }

    /// Changes this thread's mask as `how` says, and gives the old one.
    pub fn apply(self, how: c_int) -> Signals {
        let mut before = 0u64;
        // SAFETY: both sets have the kernel's size, and outlive the call.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &self.0, &mut before, size_of::<u64>()) };
        Signals(before)
    }
}

/// Who starts a thread, and what it will run.
#[derive(Clone, Copy)]
pub(super) struct NewThread {
    by_driver: bool,
    runs_only_driver: bool,
    birth: u64,
}

impl NewThread {
    /// For a thread that this one is about to start in `routine`.
    pub fn starting_in(routine: usize) -> NewThread {
        let runs_only_driver =
            objects::at(routine, |object| object.is_driver() || object.is_layer()) == Some(true);
        let by_driver = runs_only_driver || !by_program();
        PROGRAM_HAS_THREADS.fetch_or(!by_driver, Relaxed);
        NewThread { by_driver, runs_only_driver, birth: HOOKS.get().map_or(0, |hooks| (hooks.calls)()) }
    }

    /// The first thing that the new thread does.
    pub fn adopt(self) {
        let id = own_id();
        for (list, belongs) in
            [(&STARTED_BY_DRIVER, self.by_driver), (&RUN_ONLY_DRIVER, self.runs_only_driver)]
        {
            // An earlier thread may have had this id.
            list.remove(id);
            if belongs {
                list.add(id);
            }
        }
        BIRTH.set(self.birth);
        if self.by_driver {
            OF_DRIVER.set(true);
            driver_blocks(Signals::blocked());
        } else if let Some((observer, _)) = OBSERVER.get() {
            observer.starts();
        }
        CHANGES.fetch_add(1, SeqCst);
    }
}

/// Threads that are older than the first OpenCL call are taken for the program's.
pub(super) fn note_existing() {
    PROGRAM_HAS_THREADS.fetch_or(all().is_none_or(|ids| ids.len() > 1), Relaxed);
}

/// This thread calls OpenCL for the program. It may have been started in a way that is not interposed.
pub fn note_caller() {
    PROGRAM_HAS_THREADS.fetch_or(!is_main(), Relaxed);
}

pub fn observe(observer: &'static dyn Observer) {
    extern "C" fn ends(_: *mut c_void) {
        OBSERVER.get().into_iter().for_each(|(observer, _)| observer.ends());
        signal_stack::withdraw();
    }
    let mut key = 0;
    // SAFETY: the layer is never unloaded.
    let has_key = unsafe { libc::pthread_key_create(&mut key, Some(ends)) } == 0;
    OBSERVER.get_or_init(|| (observer, has_key.then_some(key)));
}

/// Has [`Observer::ends`] called when this thread ends.
pub fn notice_end() {
    if let Some(&(_, Some(key))) = OBSERVER.get() {
        // SAFETY: the key is live, and its value is only compared with null.
        unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
    }
}

/// Runs `change`, by which the program changes this thread's mask and may block `signals`.
pub(super) fn changing_mask<T>(signals: Signals, change: impl FnOnce() -> T) -> T {
    let result = change();
    // In this order, whoever is about to rely on the old mask either sees the count or is undone by the observer.
    CHANGES.fetch_add(1, SeqCst);
    OBSERVER.get().into_iter().for_each(|(observer, _)| observer.blocks(signals));
    result
}

/// Grows whenever a thread starts or the program changes a mask.
pub fn changes() -> u64 {
    CHANGES.load(SeqCst)
}

/// The kernel's number for this thread.
pub fn own_id() -> pid_t {
    rustix::thread::gettid().as_raw_pid()
}

/// How many OpenCL calls had been made when this thread was started.
pub fn birth() -> u64 {
    BIRTH.get()
}

/// Every thread of the process.
pub fn all() -> Option<Vec<pid_t>> {
    files::numbers_in("/proc/self/task")
}

/// Whether a thread runs code of the program only as a callback. A pool that the driver started may be shared.
pub fn runs_only_driver(id: pid_t) -> bool {
    RUN_ONLY_DRIVER.has(id)
}

/// Whether the program has ever had a second thread.
#[inline]
pub fn program_has_threads() -> bool {
    PROGRAM_HAS_THREADS.load(Relaxed)
}

/// The threads that the driver did not start.
pub fn of_program() -> Option<Vec<pid_t>> {
    all().map(|ids| ids.into_iter().filter(|&id| !STARTED_BY_DRIVER.has(id)).collect())
}

/// The signals that a thread blocks. `None` if it has ended, or is starting or ending.
pub fn blocked_by(id: pid_t) -> Option<Signals> {
    /// The C library keeps this one for itself, and blocks it only for a moment.
    const CANCELLATION: c_int = 32;
    if id == own_id() {
        return Some(Signals::blocked());
    }
    let status = files::read(format!("/proc/self/task/{id}/status"))?;
    let listed =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigBlk:")?.trim(), 16).ok());
    listed.map_or(Some(Signals::ALL), |mask| Some(Signals(mask)).filter(|mask| !mask.has(CANCELLATION)))
}

/// Whether a thread sleeps, with no timeout, until one of its `siblings` wakes it.
pub fn sleeps_for_good(id: pid_t, siblings: &[pid_t]) -> Option<bool> {
    let text = files::read(format!("/proc/self/task/{id}/syscall"))?;
    let mut words = text.split_ascii_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (_, operation, value, timeout) = (argument()?, argument()? as i32, argument()? as pid_t, argument()?);
    let waits = matches!(operation & 0x7f, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
    // A join waits on a shared futex, which holds the id of the thread.
    let within_process = operation & libc::FUTEX_PRIVATE_FLAG != 0 || siblings.contains(&value);
    Some(number == libc::SYS_futex && waits && timeout == 0 && within_process)
}

/// Whether this is the thread that runs `main`.
pub fn is_main() -> bool {
    own_id() as u32 == std::process::id()
}

/// Whether the driver or the layer started this thread.
#[inline]
pub fn is_drivers() -> bool {
    OF_DRIVER.get()
}

/// The addresses of this thread's stack. Asking enters the program's allocator.
pub fn stack() -> Span {
    // SAFETY: the attributes are plain data, which are read only once filled in, and then destroyed.
    unsafe {
        let (mut attributes, mut start, mut size) = (std::mem::zeroed(), ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
        start as usize..start as usize + size
    }
}

/// A thread of the driver blocks these signals.
pub(super) fn driver_blocks(signals: Signals) {
    DRIVER_BLOCKS_FAULTS.fetch_or(signals.has(libc::SIGSEGV), Relaxed);
}

/// Whether a thread of the driver has ever blocked `SIGSEGV`.
pub fn driver_blocks_faults() -> bool {
    DRIVER_BLOCKS_FAULTS.load(Relaxed)
}

/// Runs `work`, during which a request to cancel this thread has to wait. It could not unwind through the layer.
#[inline]
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    const DISABLE: c_int = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
    }
    let (may_be_cancelled, mut before) = (program_has_threads(), 0);
    if may_be_cancelled {
        // SAFETY: this only sets a flag of this thread.
        unsafe { pthread_setcancelstate(DISABLE, &mut before) };
    }
    let result = work();
    if may_be_cancelled {
        // SAFETY: as above. A request that came meanwhile takes effect at the program's next cancellation point.
        unsafe { pthread_setcancelstate(before, &mut 0) };
    }
    result
}
