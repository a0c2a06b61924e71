//! One argument of a launch, with its type taken away.

use super::argument::Key;
use crate::{Image, Layering, Pixel, Sampler, driver::ImageDescription, memory::Region};

#[derive(Clone)]
#[allow(missing_docs, reason = "only the code that `signature!` writes can see it")]
pub enum Value<'a> {
    Buffer(Region<'a>),
    Null,
    /// The buffer of another parameter.
    SameAs(Key<'a>),
    Image(Region<'a>, &'a ImageDescription),
    Sampler(&'a Sampler),
    Scalar(&'a [u8]),
    /// A number of elements.
    Local(usize),
}

impl<'a> Value<'a> {
    pub(crate) fn image<P: Pixel, const D: usize, L: Layering>(image: &'a Image<P, D, L>) -> Self {
        Self::Image(image.pixels(), image.description())
    }

    /// The number of elements, or of pixels.
    pub(crate) fn len(&self, element_size: usize) -> usize {
        match self {
            Self::Buffer(region) => region.bytes.len() / element_size,
            Self::Null | Self::SameAs(_) => 0,
            Self::Image(_, image) => image.size.iter().product(),
            Self::Local(len) => *len,
            Self::Sampler(_) | Self::Scalar(_) => 1,
        }
    }

    pub(crate) fn sides<const D: usize>(&self) -> [usize; D] {
        std::array::from_fn(|axis| if let Self::Image(_, image) = self { image.size[axis] } else { 0 })
    }

    pub(crate) fn bytes(&self) -> &'a [u8] {
        if let Self::Scalar(bytes) = self { bytes } else { &[] }
    }

    pub(crate) fn region(&self) -> Option<&Region<'a>> {
        if let Self::Buffer(region) | Self::Image(region, _) = self { Some(region) } else { None }
    }
}
