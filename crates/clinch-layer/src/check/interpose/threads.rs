//! Tells the program's threads from the driver's, by who started them.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};

use libc::{pid_t, pthread_t};

use super::Next;
use crate::check::thread;

/// Drivers that start threads while they are being loaded, before any call reaches the layer.
const DRIVERS: [&str; 7] =
    ["libcuda.", "libnvidia-", "libpocl", "libamdocl", "libhsa-", "libigdrcl", "libintelocl"];

/// The ids of the latest `N` threads of one kind. Some may have ended.
struct Latest<const N: usize> {
    ids: [AtomicI32; N],
    count: AtomicUsize,
}

impl<const N: usize> Latest<N> {
    const fn new() -> Self {
        Latest { ids: [const { AtomicI32::new(0) }; N], count: AtomicUsize::new(0) }
    }

    fn add(&self, id: pid_t) {
        self.ids[self.count.fetch_add(1, Relaxed) % N].store(id, Relaxed);
    }

    fn ids(&self) -> impl Iterator<Item = pid_t> {
        self.ids.iter().take(self.count.load(Relaxed)).map(|id| id.load(Relaxed))
    }
}

static OF_PROGRAM: Latest<32> = Latest::new();
static OF_DRIVER: Latest<2048> = Latest::new();

/// The kernel's number for this thread.
pub fn own_id() -> pid_t {
    // SAFETY: this cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as pid_t }
}

pub fn belongs_to_driver(id: pid_t) -> bool {
    OF_DRIVER.ids().any(|known| known == id)
}

/// Whether the program has ever started a thread.
pub fn program_has_threads() -> bool {
    OF_PROGRAM.count.load(Relaxed) > 0
}

/// This thread, and then some of the program's other live threads.
pub fn program_threads() -> impl Iterator<Item = pid_t> {
    let (own, main) = (own_id(), std::process::id() as pid_t);
    // SAFETY: signal 0 only asks whether this process has such a thread.
    let lives = move |&id: &pid_t| id != own && unsafe { libc::syscall(libc::SYS_tgkill, main, id, 0) } == 0;
    std::iter::once(own).chain(std::iter::once(main).chain(OF_PROGRAM.ids()).filter(lives))
}

fn is_in_driver(code: *const c_void) -> bool {
    // SAFETY: the result is plain data, and its file name lives as long as the library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(code, &mut info) == 0 || info.dli_fname.is_null() {
            return false;
        }
        let file =
            CStr::from_ptr(info.dli_fname).to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or(&[]);
        DRIVERS.iter().any(|driver| file.starts_with(driver.as_bytes()))
    }
}

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

#[derive(Clone, Copy)]
struct Start {
    routine: Routine,
    argument: *mut c_void,
    of_driver: bool,
}

/// `pthread_exit` unwinds through this frame, so it owns nothing while the routine runs.
unsafe extern "C-unwind" fn begin(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` boxed this for us alone.
    let start = *unsafe { Box::from_raw(start.cast::<Start>()) };
    thread::begin(start.of_driver);
    if start.of_driver {
        OF_DRIVER.add(own_id())
    } else {
        OF_PROGRAM.add(own_id())
    }
    // SAFETY: these are what the thread was created with.
    unsafe { (start.routine)(start.argument) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut pthread_t,
    attributes: *const c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    static NEXT: Next = Next::new(c"pthread_create");
    type Create = unsafe extern "C" fn(*mut pthread_t, *const c_void, Routine, *mut c_void) -> c_int;
    let of_driver = !thread::runs_program() || is_in_driver(routine as *const c_void);
    let start = Box::into_raw(Box::new(Start { routine, argument, of_driver }));
    // SAFETY: the arguments are the caller's. The new thread takes the box, if there is a new thread.
    unsafe {
        let status = NEXT.get::<Create>()(handle, attributes, begin, start.cast());
        if status != 0 {
            drop(Box::from_raw(start));
        }
        status
    }
}
