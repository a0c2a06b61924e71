//! The worst driver that the specification allows, on top of the real one.
//!
//! Every command goes to the real driver at once, so errors, events and kernel arguments are the driver's own.
//! But it also waits for a user event of ours, its *gate* (`submit`). When the program waits, `order` picks one
//! of the legal orders by the seed, and `engine` opens the gates in that order. The driver still knows every real
//! dependency, so opening a gate early is always legal, and that is the way out of every difficulty (`keeper`,
//! `blocked`).
//!
//! `memory` and `maps` give the program copies in place of the driver's memory, `loans` knows what must not be
//! freed, and `stall` notices a missing flush.
//!
//! Each `extern` function here has the contract of the OpenCL function whose slot it fills.

mod blocked;
mod callbacks;
mod commands;
mod dice;
mod doubt;
mod driver;
mod engine;
mod events;
mod exiting;
mod extensions;
mod host;
mod keeper;
mod kernels;
mod loans;
mod maps;
mod memory;
mod order;
mod queues;
mod registry;
mod sanitizer;
mod stall;
mod submit;
mod svm;
mod threads;
mod transfers;
mod turn;
mod veil;
mod waits;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use clinch_model::stress::{Freedom, Freedoms, SETTINGS_VARIABLE, Settings};
use clinch_model::{Finding, Record};
use clinch_sys::*;

use crate::{call, channel};

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// Set in a forked child, which has this module's state but none of its threads.
static FORKED: AtomicBool = AtomicBool::new(false);

/// The functions through which the program sees the worst driver.
pub fn install(next: &'static Table) -> Table {
    let given = std::env::var(SETTINGS_VARIABLE).ok().and_then(|text| Settings::decode(&text));
    let Some(settings) = given else {
        channel::fail(format!("the program removed or changed {SETTINGS_VARIABLE} in its environment"));
        return *next;
    };
    SETTINGS.get_or_init(|| settings);
    sanitizer::prepare();
    let mut table = *driver::NEXT.get_or_init(|| blocked::timed_table(next));
    commands::install(&mut table);
    events::install(&mut table);
    extensions::install(&mut table);
    kernels::install(&mut table);
    maps::install(&mut table);
    memory::install(&mut table);
    queues::install(&mut table);
    svm::install(&mut table);
    transfers::install(&mut table);
    WORST.get_or_init(|| table);
    unless_forked()
}

static WORST: OnceLock<Table> = OnceLock::new();

macro_rules! unless_forked {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// Calls [`WORST`], or in a forked child, the real driver.
        #[allow(non_snake_case)]
        fn unless_forked() -> Table {
            $(unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                let worst = WORST.get().filter(|_| !FORKED.load(Relaxed)).and_then(|table| table.$name);
                // SAFETY: the arguments are the caller's, for this very function.
                unsafe { worst.unwrap_or_else(|| driver::real!($name))($($parameter),*) }
            })*
            Table { $($name: Some($name),)* ..WORST.get().copied().unwrap_or_default() }
        }
    };
}
for_each_function!(unless_forked);

/// From now on, a forked child leaves this module alone. One forked earlier can still use all of it.
fn mind_forks() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    static REGISTER: std::sync::Once = std::sync::Once::new();
    REGISTER.call_once(|| {
        // SAFETY: the handler only stores to an atomic, and the layer is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
}

/// Whether [`memory_freed`] wants to hear of what this thread frees.
#[inline]
pub fn watches_frees() -> bool {
    loans::any() && !FORKED.load(Relaxed) && !call::inside()
}

/// The program is about to give `block` back, through `function`.
pub fn memory_freed(block: Range<usize>, function: &'static str) {
    call::as_layer(|| loans::freed(block, None, || call::site("freed", function)));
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
    settings().freedoms.has(freedom) && !(needs_every_command && extensions::commands_go_unseen())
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
