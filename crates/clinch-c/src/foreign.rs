//! The program's pointers: arrays, texts, places for results, and data with a function that frees it.

use crate::status::{Failure, Result};
use std::{
    cell::{Cell, RefCell},
    ffi::{CStr, CString, c_char, c_void},
    mem::MaybeUninit,
    ptr::NonNull,
    slice,
};

/// A constant that is defined as this has `<stdint.h>`'s macro in the header.
pub(crate) const SIZE_MAX: usize = usize::MAX;

/// Frees `data`. It is called exactly once, also if the call that took it fails. That may be on another thread, and it
/// may call clinch.
pub type clinch_free = Option<unsafe extern "C" fn(data: *mut c_void)>;

/// The start of an array of `len` elements, which for none may be null.
pub(crate) fn start_of<T>(name: &str, start: *const T, len: usize) -> Result<NonNull<T>> {
    match NonNull::new(start.cast_mut()) {
        _ if len == 0 => Ok(NonNull::dangling()),
        None => Err(null(name)),
        Some(start) if !start.is_aligned() => {
            Err(Failure::invalid(format!("`{name}` is misaligned; align it to {} bytes", align_of::<T>())))
        }
        Some(_) if len > isize::MAX as usize / size_of::<T>() => {
            Err(Failure::invalid(format!("`{name}` cannot have {len} elements; pass its true size")))
        }
        Some(start) => Ok(start),
    }
}

pub(crate) fn null(name: &str) -> Failure {
    Failure::invalid(format!("`{name}` is NULL; pass a pointer"))
}

/// # Safety
/// Unless it is null, `start` must point to `len` elements that stay as they are for `'a`.
pub(crate) unsafe fn array<'a, T>(name: &str, start: *const T, len: usize) -> Result<&'a [T]> {
    // SAFETY: the start is aligned and not null, the size fits, and the elements are the caller's to lend.
    start_of(name, start, len).map(|start| unsafe { slice::from_raw_parts(start.as_ptr(), len) })
}

/// # Safety
/// Unless it is null, `start` must point to `len` writable elements that nothing else uses for `'a`.
pub(crate) unsafe fn array_mut<'a, T>(name: &str, start: *mut T, len: usize) -> Result<&'a mut [T]> {
    // SAFETY: as for `array`, and the caller lends the elements exclusively.
    start_of(name, start, len).map(|start| unsafe { slice::from_raw_parts_mut(start.as_ptr(), len) })
}

/// # Safety
/// Unless it is null, `start` must point to a text that ends in a zero byte, and stays as it is for `'a`.
pub(crate) unsafe fn text<'a>(name: &str, start: *const c_char) -> Result<&'a str> {
    // SAFETY: it is not null, so it is such a text.
    let text = unsafe { CStr::from_ptr(start_of(name, start, 1)?.as_ptr()) };
    text.to_str().map_err(|error| Failure::invalid(format!("`{name}` is not UTF-8 ({error}); convert it")))
}

/// Like `text`, with the empty text for null.
///
/// # Safety
/// As for `text`.
pub(crate) unsafe fn optional_text<'a>(name: &str, start: *const c_char) -> Result<&'a str> {
    // SAFETY: this function asks the same of `start`.
    if start.is_null() { Ok("") } else { unsafe { text(name, start) } }
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Clears the place for a result, so that it holds no junk after an error.
pub(crate) fn result<'a, T: Default>(name: &str, place: Option<&'a mut MaybeUninit<T>>) -> Result<&'a mut T> {
    optional_result(place).ok_or_else(|| null(name))
}

pub(crate) fn optional_result<T: Default>(place: Option<&mut MaybeUninit<T>>) -> Option<&mut T> {
    place.map(|place| place.write(T::default()))
}

/// A pointer of the program's, which is freed when this is dropped.
pub(crate) struct Owned {
    data: *mut c_void,
    free: clinch_free,
}

// SAFETY: the header says that any thread may use and free the data.
unsafe impl Send for Owned {}
// SAFETY: a shared reference only gives the pointer's value.
unsafe impl Sync for Owned {}

thread_local! {
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
    static POSTPONED: RefCell<Vec<Owned>> = const { RefCell::new(Vec::new()) };
}

impl Owned {
    /// # Safety
    /// `free`, unless it is null, must be safe to call with `data` once, on any thread.
    pub(crate) unsafe fn new(data: *mut c_void, free: clinch_free) -> Self {
        Self { data, free }
    }

    pub(crate) fn data(&self) -> *mut c_void {
        self.data
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let (data, Some(free)) = (self.data, self.free) else { return };
        let postpone = |list: &RefCell<Vec<_>>| list.borrow_mut().push(Self { data, free: Some(free) });
        if !IS_IN_CALL.get() || POSTPONED.try_with(postpone).is_err() {
            // SAFETY: `new` was promised this one call, and no copy of `self` was kept.
            unsafe { free(data) };
        }
    }
}

/// Runs `body`, which must not unwind. What it drops is freed afterwards, when this thread holds no lock or turn.
#[inline]
pub(crate) fn postponing_frees<R>(body: impl FnOnce() -> R) -> R {
    let is_nested = IS_IN_CALL.replace(true);
    let result = body();
    if !is_nested {
        IS_IN_CALL.set(false);
        drop(POSTPONED.try_with(RefCell::take));
    }
    result
}
