//! The arrays that a program passes to OpenCL.

use std::ptr::null;

use clinch_sys::*;

use crate::crash;

/// An array of handles, pointers or sizes. It is empty if `start` is null.
///
/// # Safety
/// `start` is null, or points to `count` words that outlive the slice.
#[inline]
pub unsafe fn words<'a, T>(start: *const T, count: impl TryInto<usize>) -> &'a [usize] {
    let count = count.try_into().unwrap_or(0);
    if count == 0 || start.is_null() || !start.cast::<usize>().is_aligned() {
        return &[];
    }
    // SAFETY: it is not null, and so points to that many words, which are aligned.
    unsafe {
        crash::try_argument(start.cast(), count * size_of::<usize>());
        std::slice::from_raw_parts(start.cast(), count)
    }
}

/// An origin or a size in three dimensions. Zeros if `start` is null.
///
/// # Safety
/// `start` is null, or points to three sizes.
pub unsafe fn triple(start: *const usize) -> [usize; 3] {
    // SAFETY: the contract is that of `words` for three.
    unsafe { words(start, 3) }.try_into().unwrap_or_default()
}

/// A wait list as a call takes it.
#[derive(Clone, Copy)]
pub struct WaitList {
    pub count: cl_uint,
    pub events: *const cl_event,
}

impl WaitList {
    pub const NONE: WaitList = WaitList { count: 0, events: null() };

    pub fn of(events: &[usize]) -> WaitList {
        match events {
            [] => WaitList::NONE,
            _ => WaitList { count: events.len() as cl_uint, events: events.as_ptr().cast() },
        }
    }

    /// # Safety
    /// It is the program's wait list, or its events outlive the slice.
    #[inline]
    pub unsafe fn events<'a>(self) -> &'a [usize] {
        // SAFETY: a wait list is null or has `count` handles.
        unsafe { words(self.events, self.count) }
    }
}
