//! Running one piece of work under the spy, and what must hold after it whatever went wrong.

use crate::{
    heap,
    spy::{self, Fault, Spy, spy},
    termination,
};
use clinch::{Device, raw};
use std::{
    panic,
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

/// Long enough for anything but a hang, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);
/// Threads that the library keeps for reuse take a little of the heap. Any transfer's memory is more than this.
const HEAP_SLACK: usize = 48 << 10;

/// The spy and the allocator are the whole process's, so tests take turns.
pub struct Bench {
    pub device: Device,
    _turn: MutexGuard<'static, ()>,
}

pub fn devices() -> clinch::Result<Vec<Device>> {
    // SAFETY: the table passes calls on, or fails them as OpenCL allows.
    unsafe { raw::devices_of(spy::table()) }
}

pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE / 4;
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(1));
    }
    true
}

impl Bench {
    pub fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        *spy() = Spy::default();
        let best = Device::best().unwrap();
        Self { device: devices().unwrap().into_iter().find(|device| *device == best).unwrap(), _turn: turn }
    }

    /// Runs `work`, which must not hang, break a rule of OpenCL, or free host memory that the driver may use.
    pub fn run_leaky<R: Send + 'static>(
        &self,
        name: &str,
        fault: Fault,
        work: impl FnOnce(&Device) -> R + Send + 'static,
    ) -> R {
        *spy() = Spy::default();
        spy().fault = fault;
        heap::end_all_loans();
        let (device, (alive, ended)) = (self.device.clone(), mpsc::channel::<()>());
        let worker = thread::Builder::new().name(format!("{name} with {fault:?}")).spawn(move || {
            let _alive = alive;
            work(&device)
        });
        let mut seen = None;
        while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            let launches = Some(spy().books.launches);
            assert!(std::mem::replace(&mut seen, launches) != launches, "{} hangs", describe(name));
        }
        let result = worker.unwrap().join().unwrap_or_else(|panic| panic::resume_unwind(panic));
        ensure_rules_kept(name);
        result
    }

    /// Like `run_leaky`, and everything must be given back afterwards.
    pub fn run<R: Send + 'static>(
        &self,
        name: &str,
        fault: Fault,
        work: impl FnOnce(&Device) -> R + Send + 'static,
    ) -> R {
        let before = heap::live();
        let result = self.run_leaky(name, fault, work);
        // PoCL never ends a command that was enqueued behind a failed one, so its memory has to be left to it.
        if matches!(fault, Fault::Terminate(_)) && heap::has_loans() {
            termination::clean_up();
            return result;
        }
        // A context whose last handle was dropped on one of the library's threads closes in the background.
        eventually(|| spy().books.held().is_empty() && heap::live() < before + HEAP_SLACK);
        let (held, leaked) = (spy().books.held(), heap::live().saturating_sub(before));
        assert!(
            held.is_empty() && leaked < HEAP_SLACK,
            "{} leaks {held:?} and {leaked} bytes",
            describe(name)
        );
        let (struck, maps) = struck_and_maps();
        assert!(struck || maps == 0, "{} leaves {maps} maps open", describe(name));
        ensure_rules_kept(name);
        termination::clean_up();
        result
    }
}

fn struck_and_maps() -> (bool, usize) {
    let spy = spy();
    (spy.struck.is_some(), spy.books.open_maps())
}

pub fn describe(name: &str) -> String {
    let spy = spy();
    format!("{name} with {:?} in {}", spy.fault, spy.struck.unwrap_or("no call"))
}

fn ensure_rules_kept(name: &str) {
    let broken = spy().books.broken_rules.first().cloned();
    assert_eq!(broken, None, "{} breaks a rule", describe(name));
    assert_eq!(heap::take_early_frees(), 0, "{} frees memory that the driver may use", describe(name));
}
