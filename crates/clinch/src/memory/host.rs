//! Host memory that a command can own while it is in flight.

use crate::{Error, Result, driver::HostSpan, pending::Slot, schedule::Payload, sync::Mutex};
use bytemuck::Pod;
use std::sync::Arc;

/// A type that can live on a device: any [`Pod`] with a size, such as `f32`, `[u8; 4]`, or a `#[repr(C)]` struct
/// that derives it.
pub trait Element: Pod + Send + Sync {}

impl<T: Pod + Send + Sync> Element for T {}

/// The size of `len` elements.
pub(crate) fn byte_len<T: Element>(len: usize) -> Result<usize> {
    const { assert!(size_of::<T>() > 0, "a device element needs a size") };
    len.checked_mul(size_of::<T>()).filter(|bytes| isize::try_from(*bytes).is_ok()).ok_or_else(|| {
        Error::DeviceFull { detail: format!("{len} elements of {} bytes fit nowhere", size_of::<T>()) }
    })
}

/// An owner of host memory that an upload can take.
///
/// # Safety
/// For as long as the owner is neither used, moved nor dropped, the slice that it gave must stay valid, and
/// nothing may change it. `AsRef` promises neither.
pub unsafe trait HostSource: Send + 'static {
    /// The type of the elements.
    type Item: Element;

    /// The elements.
    fn as_slice(&self) -> &[Self::Item];
}

/// An owner of host memory that a download can fill.
///
/// # Safety
/// For as long as the owner is neither used, moved nor dropped, the slice that it gave must stay valid, and
/// nothing else may read or change it.
pub unsafe trait HostTarget: HostSource {
    /// The elements.
    fn as_mut_slice(&mut self) -> &mut [Self::Item];
}

macro_rules! sources {
    ($($owner:ty),*) => {$(
        // SAFETY: the owner keeps its elements alive, and nobody can change them behind its back.
        unsafe impl<T: Element> HostSource for $owner {
            type Item = T;

            fn as_slice(&self) -> &[T] {
                self
            }
        }
    )*};
}
sources!(Vec<T>, Box<[T]>, Arc<[T]>, &'static [T], super::Pinned<T>);

macro_rules! targets {
    ($($owner:ty),*) => {$(
        // SAFETY: the owner is the only way to its elements.
        unsafe impl<T: Element> HostTarget for $owner {
            fn as_mut_slice(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}
targets!(Vec<T>, Box<[T]>, super::Pinned<T>);

/// Other holders of the `Arc` could use an arbitrary owner to change its elements, so only these are allowed.
macro_rules! shared_sources {
    ($($owner:ty),*) => {$(
        // SAFETY: a shared reference to this owner cannot change its elements.
        unsafe impl<T: Element> HostSource for Arc<$owner> {
            type Item = T;

            fn as_slice(&self) -> &[T] {
                self
            }
        }
    )*};
}
shared_sources!(Vec<T>, Box<[T]>, super::Pinned<T>);

/// An owner that has been put where it no longer moves, shared by its command and its future.
pub(crate) struct Lent<H> {
    pub(crate) slot: Slot<H>,
    pub(crate) span: HostSpan,
    /// Keeps the owner alive. The future takes it back only after this has been called.
    pub(crate) payload: Payload,
}

impl<H: Send + 'static> Lent<H> {
    /// # Safety
    /// `bytes` must give memory that stays lent for as long as the owner is left alone.
    unsafe fn new(
        owner: H,
        bytes: impl FnOnce(&mut H) -> (*mut u8, usize),
        filled: fn(&mut H, usize),
    ) -> Self {
        let mut slot = Arc::new(Mutex::new(Some(owner)));
        let owner =
            Arc::get_mut(&mut slot).and_then(|slot| slot.get_mut().as_mut()).expect("the slot is new");
        let (start, len) = bytes(owner);
        let kept = slot.clone();
        let payload = Box::new(move || kept.lock().iter_mut().for_each(|owner| filled(owner, len)));
        // SAFETY: the payload keeps the owner in its slot, where nothing touches it until the command is over.
        Self { slot, span: unsafe { HostSpan::new(start, len) }, payload }
    }
}

impl<H: HostSource> Lent<H> {
    pub(crate) fn source(owner: H) -> Self {
        let bytes = |owner: &mut H| {
            let elements = owner.as_slice();
            (elements.as_ptr().cast_mut().cast(), size_of_val(elements))
        };
        // SAFETY: `HostSource` promises it, and an upload only reads.
        unsafe { Self::new(owner, bytes, |_, _| {}) }
    }
}

impl<H: HostTarget> Lent<H> {
    pub(crate) fn target(owner: H) -> Self {
        let bytes = |owner: &mut H| {
            let elements = owner.as_mut_slice();
            (elements.as_mut_ptr().cast(), size_of_val(elements))
        };
        // SAFETY: `HostTarget` promises it.
        unsafe { Self::new(owner, bytes, |_, _| {}) }
    }
}

impl<T: Element> Lent<Vec<T>> {
    /// A vector for a download that writes all of the span. It is not cleared first: that would hold the caller.
    pub(crate) fn fresh(len: usize) -> Result<Self> {
        let mut vector = Vec::new();
        vector.try_reserve_exact(len).map_err(|error| Error::host(format!("{error}; download in pieces")))?;
        let bytes = |vector: &mut Vec<T>| (vector.as_mut_ptr().cast(), len * size_of::<T>());
        // SAFETY: the spare capacity is the vector's own, and it grows only after the download has succeeded.
        Ok(unsafe { Self::new(vector, bytes, |vector, bytes| vector.set_len(bytes / size_of::<T>())) })
    }
}
