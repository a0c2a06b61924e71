//! `clinch stress`, as it runs inside the program: the worst driver that the specification allows, on top of the real one.
//!
//! Every command goes to the real driver at once, so errors, events and kernel arguments are the driver's own. But it
//! also waits for a user event of ours, its *gate* (`submit`). When the program waits, `order` picks one of the legal
//! orders by the seed, the *plan*, and `engine` opens the gates in that order. The driver still knows every real
//! dependency, so opening a gate early is always legal. That is the way out whenever the program or the driver would
//! otherwise be stuck (`background`, `blocked`).
//!
//! `memory` and `maps` give the program copies in place of the driver's memory, `loans` knows what must not be freed,
//! and `stall` notices a missing flush.

mod background;
mod blocked;
mod callbacks;
mod choices;
mod command_buffers;
mod commands;
mod engine;
mod enqueue_lock;
mod events;
mod exiting;
mod handles;
mod hidden_svm;
mod host_memory;
mod kernels;
mod launch_limits;
mod limits;
mod loans;
mod maps;
mod memory;
mod order;
mod pointers;
mod queues;
mod registry;
mod stall;
mod submit;
mod waits;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use clinch_model::command::{Change, Setting};
use clinch_model::region::Span;
use clinch_model::stress::{Freedom, Freedoms, SETTINGS_VARIABLE, Settings};
use clinch_model::{Finding, Record, Site};
use clinch_sys::*;

use crate::cl::{Call, Enqueue, Free, Mode, NewMemory, NewPointer, Outcome, Sent, Unknown};
use crate::os::{observers, process, sanitizer};
use crate::{call, channel, crash};
pub use blocked::timed_table;

static SETTINGS: OnceLock<Settings> = OnceLock::new();
/// Set in a forked child, which has this module's state but none of its threads.
static FORKED: AtomicBool = AtomicBool::new(false);
static UNSEEN_COMMANDS: AtomicBool = AtomicBool::new(false);

/// Starts the mode. It must be the one nearest the driver, whose functions it calls directly.
pub fn install(table: &mut Table) -> Option<&'static dyn Mode> {
    let Some(settings) = std::env::var(SETTINGS_VARIABLE).ok().and_then(|text| Settings::decode(&text))
    else {
        channel::fail(format!("the program removed or changed {SETTINGS_VARIABLE} in its environment"));
        return None;
    };
    SETTINGS.get_or_init(|| settings);
    sanitizer::prepare();
    observers::observe(&Stress);
    // Here the layer plays the driver, and faults on freed memory as a driver would.
    crash::take_blame(|_| None);
    for install in [events::install, kernels::install, memory::install, queues::install] {
        install(table);
    }
    Some(&Stress)
}

struct Stress;

impl Mode for Stress {
    unsafe fn call(&self, _: &Call, pass: &mut dyn FnMut() -> Outcome) -> Outcome {
        pass()
    }

    unsafe fn enqueue(&self, command: Enqueue, send: &mut dyn FnMut(Enqueue) -> Sent) -> Sent {
        // SAFETY: the arguments are the program's.
        unsafe { commands::enqueue(command, send) }
    }

    unsafe fn create_memory(&self, request: NewMemory, make: &dyn Fn(NewMemory) -> cl_mem) -> cl_mem {
        // SAFETY: the arguments are the program's.
        unsafe { memory::create(request, make) }
    }

    unsafe fn kernel_created(&self, kernel: cl_kernel, original: Option<cl_kernel>) {
        // SAFETY: the kernel is new.
        unsafe { kernels::created(kernel as usize, original.map(|it| it as usize)) }
    }

    unsafe fn set(&self, kernel: cl_kernel, setting: Setting, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
        let status = pass();
        if status == CL_SUCCESS {
            // SAFETY: the driver has accepted the setting.
            unsafe { kernels::set(kernel as usize, setting) };
        }
        status
    }

    unsafe fn allocate(&self, request: NewPointer, allocate: &dyn Fn(usize) -> usize) -> usize {
        // SAFETY: the arguments are the program's.
        unsafe { pointers::allocate(request, allocate) }
    }

    unsafe fn free(&self, request: Free, free: Box<dyn FnOnce() -> cl_int + Send + Sync>) -> cl_int {
        pointers::free(request, free)
    }

    unsafe fn change(&self, buffer: usize, change: Change, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
        command_buffers::changed(buffer, change);
        pass()
    }

    fn unknown(&self, _: Unknown) {
        UNSEEN_COMMANDS.store(true, Relaxed);
        hidden_svm::reveal(|_, _| true);
        waits::run_now(engine::State::plan_everything);
        channel::unchecked(format!(
            "`{}` is an extension that clinch does not know, so from then on no command was delayed or reordered",
            call::name()
        ));
    }
}

impl observers::Observer for Stress {
    fn is_interested_from(&self, _: usize) -> bool {
        loans::any() && !call::skips_modes()
    }

    fn freed(&self, span: Span, function: &'static str) {
        call::as_layer(|| loans::freed(span, None, || Site { call: function.into(), ..call::site("freed") }));
    }
}

/// Whether the program enqueues commands that are not seen here. One of them could block behind a gate, so every other
/// command then runs as soon as it can.
fn commands_go_unseen() -> bool {
    UNSEEN_COMMANDS.load(Relaxed)
}

/// From now on, a forked child gets the plain driver. One forked earlier can still use all of this module.
fn leave_children_alone() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
        call::bypass_modes();
    }
    static REGISTER: std::sync::Once = std::sync::Once::new();
    REGISTER.call_once(|| process::in_forked_child(in_child));
}

fn settings() -> Settings {
    SETTINGS.get().copied().unwrap_or(Settings { seed: 0, freedoms: Freedoms::NONE })
}

fn seed() -> u64 {
    settings().seed
}

fn may(freedom: Freedom) -> bool {
    use Freedom::{HiddenSvm, JunkReads, LateStart, LazyFlush};
    let needs_every_command = matches!(freedom, LazyFlush | LateStart | JunkReads | HiddenSvm);
    settings().freedoms.has(freedom) && !(needs_every_command && commands_go_unseen())
}

/// Crashes as a real driver could, where the program's behaviour is undefined, but says why first.
fn fault(finding: Finding) -> ! {
    channel::send(&Record::Finding(Box::new(finding)));
    std::process::abort()
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    if let Err(error) = call::spawn(name, work) {
        channel::fail(format!("cannot start a thread inside the program: {error}"));
        std::process::abort();
    }
}

/// A panic ends the run anyway, so poison means nothing here.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    sanitizer::release();
    let guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
    sanitizer::acquire();
    guard
}
