//! The methods of seeing the program touch host memory. None is enough alone, so the judge combines them.
//!
//! | Method | Sees | Where | For how long |
//! |---|---|---|---|
//! | [`comparison`] | writes, but not who made them | anywhere | always |
//! | [`pages`] | any thread | whole pages, off the stack | while any touch is an error |
//! | [`watchpoints`] | a few threads | the first and last word | always |
//! | [`stepping`] | the calling thread | anywhere | for some thousand instructions |
//! | interposed I/O | any thread | anywhere | always |

#[cfg(target_arch = "x86_64")]
mod c_library;
pub mod comparison;
#[cfg(target_arch = "x86_64")]
mod instruction;
pub(super) mod limits;
pub mod methods;
pub mod pages;
pub mod signals;
#[cfg(target_arch = "x86_64")]
mod speculation;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_stepping.rs")]
pub mod stepping;
pub mod watchpoints;

use std::sync::OnceLock;

use clinch_model::judge::Touch;

use super::registers::Registers;

/// Hears what the methods see, mostly inside a signal handler.
pub trait Observer: Sync {
    /// Whether what this thread does now is the program's doing.
    fn runs_program(&self) -> bool;
    /// Whether this thread is in the middle of the observer's own work.
    fn is_busy(&self) -> bool;
    /// Watched memory is touched.
    ///
    /// # Safety
    /// `by` describes a live frame of this thread.
    unsafe fn touched(&self, touch: Touch, by: Registers);
    /// A function whose frame ended at `frame_end` has returned.
    ///
    /// # Safety
    /// `to` describes a live frame of this thread.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only stepping sees a return"))]
    unsafe fn returned(&self, frame_end: usize, to: Registers);
    /// A method cannot be used, with this consequence.
    fn unchecked(&self, what: &str);
}

static OBSERVER: OnceLock<&'static dyn Observer> = OnceLock::new();

fn observer() -> &'static dyn Observer {
    *OBSERVER.get().expect("nothing is watched before `start`")
}

/// Chooses the methods that this process can live with. The error says what is wrong with the user's setting.
pub fn start(observer: &'static dyn Observer) -> Result<(), String> {
    OBSERVER.get_or_init(|| observer);
    stepping::begin();
    methods::choose()
}

/// For the child of a fork, where nothing is watched.
pub fn forget_parent() {
    pages::lift_all();
    watchpoints::close_all();
    signals::forget_threads();
}

/// If a crash of this thread comes from one of the methods: what the user can do about it.
pub fn advice_on_crash() -> Option<String> {
    let without = |methods| format!("set {}={methods} to avoid it", methods::VARIABLE);
    if comparison::is_running() {
        return Some(format!("memory that it was comparing could not be read; {}", without("comparison")));
    }
    signals::is_examining().then(|| without("pages,watchpoints,stepping"))
}
