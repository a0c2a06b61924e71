//! Running a short program under many schedules.
//!
//! The driver is the real one. Only its answers to polls are left to shuttle, so that they do not depend on timing.

use clinch_interleavings::{Context, ContextBuilder, Device, raw};
use clinch_sys::*;
use shuttle::{
    Config, MaxSteps, Runner,
    rand::{Rng, thread_rng},
    scheduler::{PctScheduler, RandomScheduler},
};
use std::{
    env,
    sync::{
        LazyLock, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

static FAILING: AtomicBool = AtomicBool::new(false);

/// From now on every finished command is reported as failed.
pub fn start_failing() {
    FAILING.store(true, Relaxed);
}

/// The event of the last wait, if nothing has been polled since.
static WAITED_FOR: AtomicUsize = AtomicUsize::new(0);

unsafe extern "system" fn wait(count: cl_uint, events: *const cl_event) -> cl_int {
    // SAFETY: the arguments are the caller's, and the list is not empty.
    unsafe {
        WAITED_FOR.store((*events).addr(), Relaxed);
        load().unwrap().clWaitForEvents.unwrap()(count, events)
    }
}

unsafe extern "system" fn poll(
    event: cl_event,
    _: cl_event_info,
    _: usize,
    status: *mut c_void,
    _: *mut usize,
) -> cl_int {
    let over = thread_rng().gen_bool(0.5) || WAITED_FOR.swap(0, Relaxed) == event.addr();
    let ending = if FAILING.load(Relaxed) { CL_OUT_OF_RESOURCES } else { CL_COMPLETE };
    // SAFETY: the event is the caller's, and the library asks only for its status.
    unsafe {
        *status.cast() = if over { ending } else { CL_RUNNING };
        load().unwrap().clWaitForEvents.unwrap()(1, &event)
    }
}

fn device() -> &'static Device {
    static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
        clWaitForEvents: Some(wait),
        clGetEventInfo: Some(poll),
        ..*load().unwrap()
    });
    static DEVICE: OnceLock<Device> = OnceLock::new();
    DEVICE.get_or_init(|| {
        // SAFETY: a command may be reported as running for longer than it does, or as failed.
        let (devices, best) = (unsafe { raw::devices_of(&TABLE) }.unwrap(), Device::best().unwrap());
        devices.into_iter().find(|device| *device == best).unwrap()
    })
}

/// Runs `program` on a new context under each schedule. A deadlock fails it, as does a thread that never ends.
///
/// Half of the schedules are uniformly random. The others (PCT) let threads run on and switch at a few random points,
/// which finds the bugs that need one thread to stall for long.
pub fn search(settings: fn(ContextBuilder) -> ContextBuilder, program: fn(Context)) {
    // The library's worker threads are the whole process's.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let schedules: usize =
        env::var("CLINCH_SCHEDULES").map_or(200, |text| text.trim().parse().expect("a number"));
    let mut config = Config::new();
    (config.stack_size, config.max_steps) = (2 << 20, MaxSteps::FailAfter(200_000));
    config.silence_warnings = true;

    let once = move || {
        FAILING.store(false, Relaxed);
        program(settings(Context::builder().device(device())).open().unwrap());
    };
    Runner::new(RandomScheduler::new_from_seed(1, schedules.div_ceil(2)), config.clone()).run(once);
    Runner::new(PctScheduler::new_from_seed(1, 4, schedules.div_ceil(2)), config).run(once);
}
