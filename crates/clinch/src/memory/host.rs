//! Host memory that a command can own while it is in flight.

use super::vectors::{LARGE_VECTOR, SpareVectors};
use crate::{
    Context, Error, Refused, Result,
    driver::{HostSpan, process},
    pending::Slot,
    schedule::{Payload, Scheduler},
    sync::Mutex,
};
use bytemuck::Pod;
use std::{any::TypeId, sync::Arc};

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

/// Whether dropping `H` runs code of the program's.
fn has_foreign_destructor<H: HostSource>() -> bool {
    macro_rules! is_one_of {
        ($($owner:ty),*) => { [$(TypeId::of::<$owner>()),*].contains(&TypeId::of::<H>()) };
    }
    type Pinned<H> = super::Pinned<<H as HostSource>::Item>;
    !is_one_of!(Vec<H::Item>, Box<[H::Item]>, Pinned<H>, &'static [H::Item], Arc<[H::Item]>)
        && !is_one_of!(Arc<Vec<H::Item>>, Arc<Box<[H::Item]>>, Arc<Pinned<H>>)
}

/// An owner that has been put where it no longer moves, shared by its command and its future.
pub(crate) struct Lent<H> {
    pub(crate) slot: Slot<H>,
    pub(crate) span: HostSpan,
    /// Tells the owner that the transfer has succeeded.
    filled: Box<dyn FnOnce(&mut H) + Send>,
}

impl<H> Refused<H> {
    /// No command may be using the owner's memory.
    pub(super) fn from_slot(error: Error, slot: &Slot<H>) -> Self {
        Self::new(error, slot.lock().take().expect("only a future takes the owner, and there is none"))
    }
}

/// A command's share of an owner.
struct Share<H: HostSource> {
    slot: Option<Slot<H>>,
    /// Drops the owner, if that must not happen while commands are being completed.
    scheduler: Option<Arc<Scheduler>>,
    /// Gets the owner, if that may be a vector worth keeping.
    vectors: Option<Arc<SpareVectors>>,
}

impl<H: HostSource> Drop for Share<H> {
    fn drop(&mut self) {
        let Some(mut slot) = self.slot.take().and_then(Arc::into_inner) else { return };
        if let Some(scheduler) = &self.scheduler {
            scheduler.dispose_of(slot);
        } else if let (Some(vectors), Some(owner)) = (&self.vectors, slot.get_mut().take()) {
            vectors.keep::<H::Item>(Box::new(owner));
        }
    }
}

impl<H: HostSource> Lent<H> {
    /// # Safety
    /// `bytes` must give memory that stays lent for as long as the owner is left alone.
    unsafe fn new(
        owner: H,
        bytes: impl FnOnce(&mut H) -> (*mut u8, usize),
        filled: impl FnOnce(&mut H) + Send + 'static,
    ) -> Self {
        let mut slot = Arc::new(Mutex::new(Some(owner)));
        let owner =
            Arc::get_mut(&mut slot).and_then(|slot| slot.get_mut().as_mut()).expect("the slot is new");
        let (start, len) = bytes(owner);
        // SAFETY: the payload keeps the owner in its slot, where nothing touches it until the command is over.
        Self { slot, span: unsafe { HostSpan::new(start, len) }, filled: Box::new(filled) }
    }

    /// The future's share of the owner, and the command's. The future takes the owner back only after the payload has
    /// been called.
    pub(super) fn share(self, scheduler: &Arc<Scheduler>, vectors: &Arc<SpareVectors>) -> (Slot<H>, Payload) {
        let Self { slot, filled, span } = self;
        let vectors = (span.len() >= LARGE_VECTOR).then(|| vectors.clone());
        let scheduler = has_foreign_destructor::<H>().then(|| scheduler.clone());
        let share = Share { slot: Some(slot.clone()), scheduler, vectors };
        let payload = move || {
            let share = share;
            if let Some(mut owner) = share.slot.as_ref().map(|slot| slot.lock()) {
                owner.as_mut().map(filled);
            }
        };
        (slot, Box::new(payload))
    }

    /// Gives the owner back with the reason, instead of starting its transfer.
    pub(crate) fn refuse(self, error: Error) -> Refused<H> {
        Refused::from_slot(error, &self.slot)
    }

    pub(crate) fn source(owner: H) -> Self {
        let bytes = |owner: &mut H| {
            let elements = owner.as_slice();
            (elements.as_ptr().cast_mut().cast(), size_of_val(elements))
        };
        // SAFETY: `HostSource` promises it, and an upload only reads.
        unsafe { Self::new(owner, bytes, |_| {}) }
    }
}

impl<H: HostTarget> Lent<H> {
    pub(crate) fn target(owner: H) -> Self {
        let bytes = |owner: &mut H| {
            let elements = owner.as_mut_slice();
            (elements.as_mut_ptr().cast(), size_of_val(elements))
        };
        // SAFETY: `HostTarget` promises it.
        unsafe { Self::new(owner, bytes, |_| {}) }
    }
}

impl<T: Element> Lent<Vec<T>> {
    /// A vector for a download that writes all of the span. It is not cleared first: that would hold the caller.
    pub(crate) fn fresh(len: usize, context: &Context) -> Result<Self> {
        process::ensure_usable()?;
        let vector = context.core.vectors.take(len)?;
        let bytes = |vector: &mut Vec<T>| (vector.as_mut_ptr().cast(), len * size_of::<T>());
        // SAFETY: the spare capacity is the vector's own, and it grows only after the download has succeeded.
        Ok(unsafe { Self::new(vector, bytes, move |vector| vector.set_len(len)) })
    }
}
