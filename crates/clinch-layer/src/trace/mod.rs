//! Records the program's calls, and when the device ran its commands.
//!
//! There are two halves, with the checker between them if it runs, so that its own calls are not taken for the
//! program's. [`calls`] only takes notes. The other half is nearest the driver: it turns profiling on, gives every command an event, and
//! hides both. Everything goes straight into a [`log`] that outlives a crash.

mod calls;
mod commands;
mod content;
mod log;
mod objects;
mod pending;
mod queues;

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use clinch_sys::*;

pub use calls::install as install_calls;

static BELOW: OnceLock<&'static Table> = OnceLock::new();

/// The driver's function of that name.
macro_rules! below {
    ($name:ident) => {
        $crate::trace::BELOW.get().and_then(|table| table.$name).expect("every slot is filled")
    };
}
use below;

/// Installs the half that is nearest the driver.
pub fn install_commands(next: &'static Table) -> Table {
    extern "C" fn forget_parent() {
        STATE.store(null_mut(), Ordering::Release);
    }
    BELOW.get_or_init(|| next);
    // SAFETY: the handler only stores to an atomic, and the layer is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(forget_parent)) };
    log::locate();
    content::locate();
    let mut table = *next;
    commands::install(&mut table);
    objects::install(&mut table);
    pending::install(&mut table);
    queues::install(&mut table);
    table
}

/// What one process knows. No lock here is held during a call to the driver.
#[derive(Default)]
struct State {
    log: Mutex<log::Log>,
    pending: Mutex<pending::Pending>,
    queues: Mutex<queues::Queues>,
    uploads: Mutex<content::Uploads>,
}

/// A forked child starts afresh, with a log of its own and no lock that a lost thread holds.
static STATE: AtomicPtr<State> = AtomicPtr::new(null_mut());

fn state() -> &'static State {
    let mut state = STATE.load(Ordering::Acquire);
    if state.is_null() {
        let new = Box::into_raw(Box::default());
        state = STATE.compare_exchange(state, new, Ordering::AcqRel, Ordering::Acquire).err().unwrap_or(new);
    }
    // SAFETY: it came from a box that is never freed.
    unsafe { &*state }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Nanoseconds on the clock that all processes share.
fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` may be written.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

type Query = unsafe extern "system" fn(*mut c_void, cl_uint, usize, *mut c_void, *mut usize) -> cl_int;

/// Asks a `clGet*Info` function for an integer or a handle.
///
/// # Safety
/// `handle` is alive, and of the kind that `query` takes.
unsafe fn number<T: Default>(query: Query, handle: usize, name: cl_uint) -> Option<T> {
    let mut answer = T::default();
    // SAFETY: the caller's promise, and `answer` is as large as is stated.
    (unsafe { query(handle as _, name, size_of::<T>(), (&raw mut answer).cast(), null_mut()) } == CL_SUCCESS)
        .then_some(answer)
}

/// Asks a `clGet*Info` function for a name, of which it gives the start.
///
/// # Safety
/// As for [`number`].
unsafe fn text(query: Query, handle: usize, name: cl_uint) -> String {
    const LONGEST: usize = 1024;
    let mut length = 0;
    // SAFETY: the caller's promise, and `answer` is as large as is stated.
    let answer = unsafe {
        query(handle as _, name, 0, null_mut(), &mut length);
        let mut answer = vec![0u8; length];
        query(handle as _, name, length, answer.as_mut_ptr().cast(), null_mut());
        answer
    };
    String::from_utf8_lossy(&answer[..length.min(LONGEST)]).trim_end_matches(['\0', ' ']).into()
}

/// The handles in an array of the program's, as many as an entry has room for.
///
/// # Safety
/// `list` is null or holds `count` handles.
unsafe fn handles(count: cl_uint, list: *const *mut c_void) -> Vec<usize> {
    const MOST: usize = 1 << 16;
    let count = if list.is_null() { 0 } else { MOST.min(count as usize) };
    // SAFETY: the caller's promise.
    (0..count).map(|index| unsafe { list.add(index).read() } as usize).collect()
}
