//! Objects that must outlive the commands that are held back.
//!
//! Releasing an object while a command waits on a user event is undefined, and every command here waits on one.
//! So the program's last reference passes to an [`Object`], which commands share and which releases it last.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use clinch_sys::*;

use super::lock;
use crate::cl::driver::{DRIVER, Functions};
use crate::os::sanitizer;

/// A `clRetain*` or `clRelease*` function.
pub type Count = unsafe fn(&Functions, *mut c_void) -> cl_int;

/// What is known about each object of one OpenCL type.
pub trait Kind: Sized + Send + Sync + 'static {
    /// The error for a dead handle.
    const INVALID: cl_int;

    fn registry() -> &'static Registry<Self>;

    /// The driver's functions to retain and to release.
    const COUNTS: (Count, Count);

    /// Runs just before the driver gets the last release.
    fn dying(&mut self) {}
}

/// One reference to an object of the driver.
pub struct Object<T: Kind> {
    pub handle: usize,
    data: T,
}

impl<T: Kind> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T: Kind> Drop for Object<T> {
    fn drop(&mut self) {
        let mut entries = lock(&T::registry().0);
        if entries.get(&self.handle).is_some_and(|entry| entry.object.strong_count() == 0) {
            entries.remove(&self.handle);
        }
        drop(entries);
        self.data.dying();
        // SAFETY: this gives up the reference that is held.
        unsafe { T::COUNTS.1(&DRIVER, self.handle as _) };
    }
}

struct Entry<T: Kind> {
    object: Weak<Object<T>>,
    /// The program's references, unless they are unknown because an extension made the object.
    references: Option<usize>,
    /// Keeps the object while the program has references.
    kept: Option<Arc<Object<T>>>,
}

/// The live objects of one type, by handle.
pub struct Registry<T: Kind>(Mutex<BTreeMap<usize, Entry<T>>>);

impl<T: Kind> Registry<T> {
    pub const fn new() -> Self {
        Registry(Mutex::new(BTreeMap::new()))
    }

    /// Enters an object that the program has just made. A null handle is ignored. Gives the handle back.
    ///
    /// # Safety
    /// `handle` is null or new, and of this type.
    pub unsafe fn created(&self, handle: *mut c_void, data: impl FnOnce() -> T) -> *mut c_void {
        if !handle.is_null() {
            let object = Arc::new(Object { handle: handle as usize, data: data() });
            self.insert(
                handle as usize,
                Entry { object: Arc::downgrade(&object), references: Some(1), kept: Some(object) },
            );
        }
        handle
    }

    /// Enters an object whose making was not seen, for as long as the result is kept.
    ///
    /// # Safety
    /// `handle` is alive and of this type.
    pub unsafe fn adopt(&self, handle: usize, data: T) -> Arc<Object<T>> {
        // SAFETY: the object is alive.
        unsafe { T::COUNTS.0(&DRIVER, handle as _) };
        let object = Arc::new(Object { handle, data });
        self.insert(handle, Entry { object: Arc::downgrade(&object), references: None, kept: None });
        object
    }

    fn insert(&self, handle: usize, entry: Entry<T>) {
        let stale = lock(&self.0).insert(handle, entry);
        // The driver has reused the handle, so what it named is gone and must not be released again.
        std::mem::forget(stale.and_then(|stale| stale.kept));
    }

    pub fn get(&self, handle: usize) -> Option<Arc<Object<T>>> {
        lock(&self.0).get(&handle)?.object.upgrade()
    }

    /// `clRetain*`.
    ///
    /// # Safety
    /// As for that call.
    pub unsafe fn retain(&self, handle: *mut c_void) -> cl_int {
        if let Some(Entry { object, references: Some(count), kept }) =
            lock(&self.0).get_mut(&(handle as usize))
        {
            *count += 1;
            // A query can hand out the parent of a sub-buffer, or the queue of an event, after its last release.
            if *count == 1 {
                *kept = object.upgrade();
                if kept.is_some() {
                    return CL_SUCCESS;
                }
            }
        }
        // SAFETY: the argument is the program's.
        unsafe { T::COUNTS.0(&DRIVER, handle) }
    }

    /// `clRelease*`. If that was the program's last reference, `last` gets the object.
    ///
    /// # Safety
    /// As for that call.
    pub unsafe fn release(&self, handle: *mut c_void, last: impl FnOnce(Arc<Object<T>>)) -> cl_int {
        let kept = match lock(&self.0).get_mut(&(handle as usize)) {
            Some(Entry { references: Some(0), .. }) => return T::INVALID,
            Some(Entry { references: Some(count), kept, .. }) => {
                *count -= 1;
                kept.take_if(|_| *count == 0)
            }
            _ => None,
        };
        match kept {
            Some(object) => {
                // The driver may get this release later, on another thread.
                sanitizer::release();
                last(object);
                CL_SUCCESS
            }
            // SAFETY: the argument is the program's.
            None => unsafe { T::COUNTS.1(&DRIVER, handle) },
        }
    }
}
