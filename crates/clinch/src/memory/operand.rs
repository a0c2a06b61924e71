//! Device memory that a command can read or write, whichever type holds it.

use super::{Element, Object, Use};
use crate::{
    Context, Error, Result,
    driver::Memory,
    mirror::HostSide,
    schedule::{Command, Dependency, Work},
};
use std::{ops::Range, rc::Rc, sync::Arc};

/// Device memory that can be read: a [`Buffer`](crate::Buffer), a view of one, a [`Mirror`](crate::Mirror), or any of
/// those in an `Arc` or an `Rc`.
pub trait Readable: sealed::Operand {
    /// The type of the elements.
    type Item: Element;
}

/// Device memory that can be written through an exclusive reference.
pub trait Writable: Readable {}

pub(crate) mod sealed {
    pub trait Operand {
        fn region(&self) -> super::Region<'_>;
    }
}

macro_rules! shared {
    ($($pointer:ident),*) => {$(
        impl<M: Readable + ?Sized> sealed::Operand for $pointer<M> {
            fn region(&self) -> Region<'_> {
                M::region(self)
            }
        }

        impl<M: Readable + ?Sized> Readable for $pointer<M> {
            type Item = M::Item;
        }
    )*};
}
shared!(Arc, Rc);

/// Some bytes of a memory object.
#[derive(Clone)]
pub struct Region<'a> {
    pub(crate) object: &'a Object,
    pub(crate) bytes: Range<usize>,
    pub(crate) mirror: Option<&'a HostSide>,
}

impl<'a> Region<'a> {
    pub(crate) fn new(object: &'a Object, bytes: Range<usize>) -> Self {
        Self { object, bytes, mirror: None }
    }

    pub(crate) fn read(&self) -> Use<'a> {
        Use { object: self.object, writes: false, needs: self.bytes.clone(), covers: 0..0 }
    }

    pub(crate) fn updated(&self) -> Use<'a> {
        Use { writes: true, ..self.read() }
    }

    pub(crate) fn overwritten(&self) -> Use<'a> {
        Use { object: self.object, writes: true, needs: 0..0, covers: self.bytes.clone() }
    }

    /// The use of a command that takes a writer's place in the order, and changes nothing.
    pub(crate) fn untouched(&self) -> Use<'a> {
        Use { object: self.object, writes: true, needs: 0..0, covers: 0..0 }
    }

    /// The use of a command that sets the first `len` bytes and reads none. Nothing beyond a mirror's length matters,
    /// so setting all its elements counts as setting the whole object, which makes it good again after a failure.
    pub(crate) fn overwritten_up_to(&self, len: usize) -> Use<'a> {
        let is_whole_mirror = self.mirror.is_some() && len == self.bytes.len();
        let end = if is_whole_mirror { self.object.size() } else { self.bytes.start + len };
        Region::new(self.object, self.bytes.start..end).overwritten()
    }

    /// Makes every later command on the object depend on `event`. The caller must hold the object exclusively.
    pub(crate) fn hold_until(&self, event: &Arc<Command>) -> Result<()> {
        let after = Dependency { command: event.clone(), needs_result: true };
        let hold = self.object.context.core.submit_after(&[self.untouched()], Some(after), 0, Work::Join)?;
        self.object.record_hold(event, &hold);
        Ok(())
    }

    pub(crate) fn ensure_in(&self, context: &Context, what: impl FnOnce() -> String) -> Result<()> {
        if self.object.context == *context { Ok(()) } else { Err(Error::WrongContext { what: what() }) }
    }

    /// Brings a mirror's device side up to date.
    pub(crate) fn prepare(&self) -> Result<()> {
        self.mirror.map_or(Ok(()), |mirror| mirror.hand_to_device(self.object))
    }

    /// Like `prepare`, but spares the upload of edits that `access` is going to overwrite.
    #[inline]
    pub(crate) fn prepare_for(&self, access: &Use<'_>) -> Result<()> {
        match self.mirror {
            None => Ok(()),
            Some(HostSide::Copied(_)) if access.covers == (0..self.object.size()) => Ok(()),
            Some(_) => self.prepare(),
        }
    }

    /// Tells a mirror what a command that was accepted may change.
    pub(crate) fn note(&self, access: &Use<'_>) {
        if let (Some(mirror), true) = (self.mirror, access.writes) {
            mirror.device_wrote(
                self.object,
                if access.needs.is_empty() { &access.covers } else { &access.needs },
            );
        }
    }

    /// Whether a memory object can start where the region does, at little cost.
    #[inline]
    pub(crate) fn has_memory_at_start(&self) -> bool {
        self.bytes.start == 0 || self.bytes.is_empty() || self.object.offers_sub_buffer(&self.bytes)
    }

    /// A memory object that starts where the region does, for calls that take no offset.
    #[inline]
    pub(crate) fn memory_at_start(&self) -> Result<Option<Arc<Memory>>> {
        match self.object.memory() {
            _ if self.bytes.is_empty() => Ok(None),
            Some(_) if self.bytes.start > 0 => self.object.sub_buffer(&self.bytes),
            memory => Ok(memory.cloned()),
        }
    }
}
