//! A mirror seen as elements of another type.

use super::Mirror;
use crate::{
    Element, Readable, Result, Writable,
    buffer::ensure_whole,
    memory::{Operand, Region},
};
use std::{marker::PhantomData, ops::Deref};

/// A reference `R` to a [`Mirror`], which kernels and copies take as elements of `U`.
#[derive(Debug)]
pub struct Cast<R, U>(R, PhantomData<U>);

impl<T: Element> Mirror<T> {
    /// The same bytes as elements of another type, for commands that read them.
    pub fn cast_ref<U: Element>(&self) -> Result<Cast<&Self, U>> {
        ensure_whole::<U>(self.region().bytes.len()).map(|()| Cast(self, PhantomData))
    }

    /// Like [`cast_ref`](Self::cast_ref), for kernels that write them too.
    pub fn cast_mut<U: Element>(&mut self) -> Result<Cast<&mut Self, U>> {
        ensure_whole::<U>(self.region().bytes.len()).map(|()| Cast(self, PhantomData))
    }
}

impl<R: Deref<Target: Readable>, U> Operand for Cast<R, U> {
    fn region(&self) -> Region<'_> {
        self.0.region()
    }
}

impl<R: Deref<Target: Readable>, U: Element> Readable for Cast<R, U> {
    type Item = U;
}

impl<T: Element, U: Element> Writable for Cast<&mut Mirror<T>, U> {}
