//! What a launch accepts for each kind of parameter.

use super::{AssumeIn, In, InImage, InOut, InOutImage, Local, Out, OutImage, Value, sealed};
use crate::{Element, Image, Layering, Pixel, Readable, Sampler, Writable};

/// A value that a launch accepts for the parameter `P`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for the kernel parameter `{P}`",
    note = "`In` takes `&buffer`, `Out` and `InOut` take `&mut buffer`, `Local` takes a length, a scalar takes its value"
)]
pub trait Argument<P>: sealed::Argument<P> {}

/// The arguments of a launch: a tuple with one [`Argument`] for each parameter of `S`, the struct that `S` is, or
/// [`Args`](crate::dynamic::Args).
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit the kernel's signature `{S}`",
    note = "pass a tuple with one argument for each parameter; a tuple of one is written `(argument,)`"
)]
pub trait Arguments<S>: sealed::Arguments<S> {}

/// Which parameter of a kernel is meant: its index from 0, or its name in the kernel or in a
/// [`signature!`](crate::signature).
#[diagnostic::on_unimplemented(
    message = "a parameter is given by its index, a `usize`, or by its name, a `&str`"
)]
pub trait Position: Keyed {}

/// Seals [`Position`].
pub trait Keyed {
    fn key(&self) -> Key<'_>;
}

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Index(usize),
    Name(&'a str),
}

impl Position for usize {}

impl Keyed for usize {
    fn key(&self) -> Key<'_> {
        Key::Index(*self)
    }
}

impl Position for &str {}

impl Keyed for &str {
    fn key(&self) -> Key<'_> {
        Key::Name(self)
    }
}

impl Position for String {}

impl Keyed for String {
    fn key(&self) -> Key<'_> {
        Key::Name(self)
    }
}

impl<P: Position> Position for &P {}

impl<P: Position> Keyed for &P {
    fn key(&self) -> Key<'_> {
        P::key(self)
    }
}

/// An argument that is the very buffer which the launch passes for another parameter. The declaration must
/// [allow that](crate::Kernel::may_alias).
#[derive(Clone, Copy, Debug)]
pub struct SameAs<P>(pub P);

macro_rules! argument {
    ([$($generics:tt)*] $type:ty as $parameter:ty, |$this:ident| $value:expr) => {
        impl<$($generics)*> Argument<$parameter> for $type {}

        impl<$($generics)*> sealed::Argument<$parameter> for $type {
            #[inline]
            fn value(&self) -> Value<'_> {
                let $this = self;
                $value
            }
        }
    };
}

argument!([T: Element] T as T, |scalar| Value::Scalar(bytemuck::bytes_of(scalar)));
argument!([T: Element] usize as Local<T>, |len| Value::Local(*len));
argument!([] & Sampler as Sampler, |sampler| Value::Sampler(sampler));

macro_rules! pointers {
    ($($parameter:ident: $($bound:ident $reference:ty),*;)*) => {$(
        $(argument!([T, M: $bound<Item = T> + ?Sized] $reference as $parameter<T>, |memory| Value::Buffer(memory.region()));)*
        argument!([T, A: Argument<$parameter<T>>] Option<A> as $parameter<T>, |maybe| maybe.as_ref().map_or(Value::Null, A::value));
        argument!([T, P: Position] SameAs<P> as $parameter<T>, |other| Value::SameAs(other.0.key()));
    )*};
}

pointers! {
    In: Readable &M, Readable &mut M;
    AssumeIn: Readable &M, Readable &mut M;
    Out: Writable &mut M;
    InOut: Writable &mut M;
}

argument!([P: Pixel, const D: usize, L: Layering] &Image<P, D, L> as InImage<D, L>, |image| Value::image(image));
argument!([P: Pixel, const D: usize, L: Layering] &mut Image<P, D, L> as OutImage<D, L>, |image| Value::image(image));
argument!([P: Pixel, const D: usize, L: Layering] &mut Image<P, D, L> as InOutImage<D, L>, |image| Value::image(image));
