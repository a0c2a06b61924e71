//! Kernel signatures as Rust types.

use super::{Argument, Arguments, ElementType, value::Value};
use crate::{Element, Layering, Sampler, Single, dynamic::Role};
use std::marker::PhantomData;

/// A `global const` or `constant` pointer that the kernel only reads. A launch takes a shared reference.
#[derive(Debug)]
pub struct In<T>(PhantomData<T>);

/// An [`In`] whose pointer lacks `const`. Declaring it is your promise that the kernel does not write through it.
#[derive(Debug)]
pub struct AssumeIn<T>(PhantomData<T>);

/// A `global` pointer where the kernel writes every element of its extent, reads none before writing it, and
/// touches none beyond. A launch takes an exclusive reference.
///
/// That promise lets clinch skip zeroing those elements. It does not apply to a launch with an offset. For a kernel
/// that writes only some elements, use [`InOut`].
#[derive(Debug)]
pub struct Out<T>(PhantomData<T>);

/// A `global` pointer that the kernel reads and writes as it likes. A launch takes an exclusive reference.
#[derive(Debug)]
pub struct InOut<T>(PhantomData<T>);

/// A `local` pointer. A launch takes the number of elements for each work group, by default at least one for each
/// of its work items.
#[derive(Debug)]
pub struct Local<T>(PhantomData<T>);

/// A `read_only` [image](crate::Image) of `D` dimensions. A launch takes a shared reference.
#[derive(Debug)]
pub struct InImage<const D: usize, L = Single>(PhantomData<L>);

/// A `write_only` [image](crate::Image) of `D` dimensions. A launch takes an exclusive reference.
#[derive(Debug)]
pub struct OutImage<const D: usize, L = Single>(PhantomData<L>);

/// A `read_write` [image](crate::Image) of `D` dimensions. A launch takes an exclusive reference. The program needs the
/// option `-cl-std=CL2.0` or later.
#[derive(Debug)]
pub struct InOutImage<const D: usize, L = Single>(PhantomData<L>);

/// One entry of a [`Signature`]: [`In`], [`AssumeIn`], [`Out`], [`InOut`], [`Local`], [`InImage`], [`OutImage`],
/// [`InOutImage`], [`Sampler`], or any [`Element`] for a scalar, vector or struct that is passed by value.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel parameter",
    label = "in this signature",
    note = "a pointer is `In<T>`, `AssumeIn<T>`, `Out<T>`, `InOut<T>` or `Local<T>`; a value is a `Pod` type such as `u32`"
)]
pub trait Parameter: sealed::Parameter<Self::Summary> {
    /// What a rule for an [extent](super::Kernel::extents) learns of the argument: the length of a buffer or of local
    /// memory, the size of an image, the value of a scalar.
    type Summary;
}

/// A kernel's parameters: a tuple of up to 16 [`Parameter`]s, a struct of any number from
/// [`signature!`](crate::signature), or [`Dynamic`](crate::dynamic::Dynamic).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel signature",
    label = "expected a tuple of up to 16 parameters",
    note = "a tuple of one is written `(InOut<f32>,)`; for more than 16, declare a struct with `clinch::signature!`",
    note = "a pointer is `In<T>`, `AssumeIn<T>`, `Out<T>`, `InOut<T>` or `Local<T>`; a value is a `Pod` type such as `u32`"
)]
pub trait Signature: sealed::Signature<Self::Summary> + 'static {
    /// The [summaries](Parameter::Summary) of the arguments.
    type Summary;
}

#[allow(missing_docs, reason = "only the code that `signature!` writes can see these")]
pub mod sealed {
    use super::{Role, Value};

    pub trait Parameter<Summary> {
        fn role() -> Role;
        fn summary(value: &Value<'_>) -> Summary;
    }

    pub trait Signature<Summary> {
        /// The names of the parameters, if it gives any.
        const FIELDS: &'static [&'static str] = &[];

        /// `None` if they are known only at run time.
        fn roles() -> Option<Vec<Role>>;
        fn summary(values: &[Value<'_>], roles: &[Role]) -> Summary;
    }

    pub trait Argument<P> {
        fn value(&self) -> Value<'_>;
    }

    pub trait Arguments<S> {
        fn values(&self) -> impl AsRef<[Value<'_>]>;

        /// Checks what the compiler could not.
        fn check(&self, _declaration: &crate::kernel::Declaration) -> crate::Result<()> {
            Ok(())
        }
    }
}

macro_rules! parameter {
    ([$($generics:tt)*] $type:ty, $role:expr, $summary:ty, |$value:ident| $summarize:expr) => {
        impl<$($generics)*> Parameter for $type {
            type Summary = $summary;
        }

        impl<$($generics)*> sealed::Parameter<$summary> for $type {
            fn role() -> Role {
                $role
            }

            fn summary($value: &Value<'_>) -> $summary {
                $summarize
            }
        }
    };
}

parameter!([T: Element] T, Role::Scalar(ElementType::of::<T>()), T, |value| bytemuck::pod_read_unaligned(value.bytes()));
parameter!([T: Element] In<T>, Role::In(ElementType::of::<T>()), usize, |value| value.len(size_of::<T>()));
parameter!([T: Element] AssumeIn<T>, Role::AssumeIn(ElementType::of::<T>()), usize, |value| value.len(size_of::<T>()));
parameter!([T: Element] Out<T>, Role::Out(ElementType::of::<T>()), usize, |value| value.len(size_of::<T>()));
parameter!([T: Element] InOut<T>, Role::InOut(ElementType::of::<T>()), usize, |value| value.len(size_of::<T>()));
parameter!([T: Element] Local<T>, Role::Local(ElementType::of::<T>()), usize, |value| value.len(size_of::<T>()));
parameter!([const D: usize, L: Layering] InImage<D, L>, Role::InImage(D).layered::<L>(), [usize; D], |value| value.sides());
parameter!([const D: usize, L: Layering] OutImage<D, L>, Role::OutImage(D).layered::<L>(), [usize; D], |value| value.sides());
parameter!([const D: usize, L: Layering] InOutImage<D, L>, Role::InOutImage(D).layered::<L>(), [usize; D], |value| value.sides());
parameter!([] Sampler, Role::Sampler, (), |_value| ());

macro_rules! tuple {
    ($($index:tt $parameter:ident $argument:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($parameter: Parameter + 'static),*> Signature for ($($parameter,)*) {
            type Summary = ($($parameter::Summary,)*);
        }

        impl<$($parameter: Parameter),*> sealed::Signature<($($parameter::Summary,)*)> for ($($parameter,)*) {
            fn roles() -> Option<Vec<Role>> {
                Some(vec![$($parameter::role()),*])
            }

            #[allow(clippy::unused_unit, reason = "the empty tuple")]
            fn summary(_values: &[Value<'_>], _: &[Role]) -> ($($parameter::Summary,)*) {
                ($($parameter::summary(&_values[$index]),)*)
            }
        }

        impl<$($parameter, $argument: Argument<$parameter>),*> Arguments<($($parameter,)*)> for ($($argument,)*) {}

        impl<$($parameter, $argument: Argument<$parameter>),*> sealed::Arguments<($($parameter,)*)> for ($($argument,)*) {
            #[inline]
            fn values(&self) -> impl AsRef<[Value<'_>]> {
                [$(self.$index.value()),*]
            }
        }
    };
}

macro_rules! tuples {
    ([$($done:tt)*]) => { tuple!($($done)*); };
    ([$($done:tt)*] $index:tt $parameter:ident $argument:ident $($rest:tt)*) => {
        tuple!($($done)*);
        tuples!([$($done)* $index $parameter $argument] $($rest)*);
    };
}

tuples!([] 0 P0 A0 1 P1 A1 2 P2 A2 3 P3 A3 4 P4 A4 5 P5 A5 6 P6 A6 7 P7 A7 8 P8 A8 9 P9 A9 10 P10 A10 11 P11 A11
    12 P12 A12 13 P13 A13 14 P14 A14 15 P15 A15);
