//! Only on x86-64 can a thread step through its own instructions.

use clinch_model::judge::{Touch, Window};
use clinch_model::region::Span;
use libc::ucontext_t;

pub fn works() -> bool {
    false
}

pub fn taken() -> u64 {
    0
}

pub fn begin() {}

pub fn prepare() {}

pub fn end_at(_: Vec<usize>) {}

pub fn open(_: Window) {}

pub fn start() {}

pub fn stop() {}

pub fn paused<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub fn step(_: &mut ucontext_t) -> bool {
    false
}

pub fn touch_that_trapped(_: &Span, _: &ucontext_t) -> Option<(Touch, ucontext_t)> {
    None
}

pub fn read_that_faulted(address: usize, _: &ucontext_t) -> Option<Touch> {
    Some(Touch::exact(address..address + 1, false))
}
