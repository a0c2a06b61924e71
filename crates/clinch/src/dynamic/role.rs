//! Kernel parameters as values.

use super::ElementType;
use crate::{Layering, kernel::Value};
use std::fmt;

/// What a kernel does with one parameter: the run-time form of a [`Parameter`](crate::Parameter).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// See [`In`](crate::In).
    In(ElementType),
    /// See [`Out`](crate::Out).
    Out(ElementType),
    /// See [`InOut`](crate::InOut).
    InOut(ElementType),
    /// See [`Local`](crate::Local).
    Local(ElementType),
    /// A scalar, vector or struct that is passed by value.
    Scalar(ElementType),
    /// A `read_only` image of this many dimensions.
    InImage(usize),
    /// A `write_only` image of this many dimensions.
    OutImage(usize),
    /// A `sampler_t`.
    Sampler,
    /// See [`AssumeIn`](crate::AssumeIn).
    AssumeIn(ElementType),
    /// A `read_write` image of this many dimensions.
    InOutImage(usize),
    /// A `read_only` array of images. Its layers count as one of this many dimensions.
    InImageArray(usize),
    /// A `write_only` array of images, counted likewise.
    OutImageArray(usize),
    /// A `read_write` array of images, counted likewise.
    InOutImageArray(usize),
}

impl Role {
    #[inline]
    pub(crate) fn element_size(self) -> usize {
        use Role::*;
        match self {
            In(element) | AssumeIn(element) | Out(element) | InOut(element) | Local(element)
            | Scalar(element) => element.size(),
            _ => 1,
        }
    }

    #[inline]
    pub(crate) fn is_buffer(self) -> bool {
        matches!(self, Self::In(_) | Self::AssumeIn(_) | Self::Out(_) | Self::InOut(_))
    }

    /// Whether the kernel may write a buffer or an image through this parameter.
    #[inline]
    pub(crate) fn writes(self) -> bool {
        use Role::*;
        matches!(
            self,
            Out(_) | InOut(_) | OutImage(_) | InOutImage(_) | OutImageArray(_) | InOutImageArray(_)
        )
    }

    /// The same access to an image of this kind.
    pub(crate) fn layered<L: Layering>(self) -> Self {
        match self {
            Self::InImage(dimensions) if L::IS_ARRAY => Self::InImageArray(dimensions),
            Self::OutImage(dimensions) if L::IS_ARRAY => Self::OutImageArray(dimensions),
            Self::InOutImage(dimensions) if L::IS_ARRAY => Self::InOutImageArray(dimensions),
            single => single,
        }
    }

    /// Whether an argument that is good for `offered` can be passed.
    pub(super) fn accepts(self, offered: Self, value: &Value<'_>) -> bool {
        use Role::*;
        let bytes = ElementType::of::<u8>();
        match (self, offered) {
            _ if matches!(value, Value::Null | Value::SameAs(_)) => self.is_buffer(),
            (In(wanted) | AssumeIn(wanted), In(given) | InOut(given))
            | (Out(wanted) | InOut(wanted), InOut(given)) => given == bytes || wanted.fits(given),
            (Scalar(wanted), Scalar(given)) => wanted.fits(given) && value.bytes().len() == wanted.size(),
            (InImage(wanted) | InOutImage(wanted), OutImage(given))
            | (InImageArray(wanted) | InOutImageArray(wanted), OutImageArray(given)) => wanted == given,
            (Local(_), Local(_)) => true,
            _ => self == offered,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::In(element) | Self::AssumeIn(element) => write!(f, "a buffer of {element} to read"),
            Self::Out(element) | Self::InOut(element) => write!(f, "a buffer of {element} to write"),
            Self::Local(_) => write!(f, "local memory"),
            Self::Scalar(element) => write!(f, "{element} by value"),
            Self::InImage(dimensions) => write!(f, "a {dimensions}D image to read"),
            Self::OutImage(dimensions) => write!(f, "a {dimensions}D image to write"),
            Self::InOutImage(dimensions) => write!(f, "a {dimensions}D image to read and write"),
            Self::InImageArray(all) => write!(f, "an array of {}D images to read", all.saturating_sub(1)),
            Self::OutImageArray(all) => write!(f, "an array of {}D images to write", all.saturating_sub(1)),
            Self::InOutImageArray(all) => {
                write!(f, "an array of {}D images to read and write", all.saturating_sub(1))
            }
            Self::Sampler => write!(f, "a sampler"),
        }
    }
}
