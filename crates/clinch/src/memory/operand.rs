//! Device memory that a command can read or write, whichever type holds it.

use super::{Element, Object, Use};
use crate::{Context, Error, Result, driver::Memory, mirror::HostSide};
use std::{ops::Range, sync::Arc};

/// Device memory that can be read: a [`Buffer`](crate::Buffer), a view of one, or a [`Mirror`](crate::Mirror).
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

    pub(crate) fn ensure_in(&self, context: &Context, what: impl FnOnce() -> String) -> Result<()> {
        if self.object.context == *context { Ok(()) } else { Err(Error::WrongContext { what: what() }) }
    }

    /// Brings a mirror's device side up to date.
    pub(crate) fn prepare(&self) -> Result<()> {
        self.mirror.map_or(Ok(()), |mirror| mirror.hand_to_device(self.object))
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

    /// A memory object that starts where the region does, for calls that take no offset.
    pub(crate) fn memory_at_start(&self) -> Result<Option<Arc<Memory>>> {
        match self.object.memory() {
            _ if self.bytes.is_empty() => Ok(None),
            Some(_) if self.bytes.start > 0 => self.object.sub_buffer(self.bytes.clone()),
            memory => Ok(memory.cloned()),
        }
    }
}
