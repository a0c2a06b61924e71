//! Only on x86-64 can a thread step through its own instructions.

use clinch_model::region::Span;
use libc::ucontext_t;

use crate::check::Window;

pub fn works() -> bool {
    false
}

pub fn prepare() {}

pub fn start(_: Window) {}

pub fn stop() {}

pub fn paused<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub fn step(_: &mut ucontext_t) -> bool {
    false
}

pub fn has_just_written(_: &Span, _: &ucontext_t) -> bool {
    false
}
