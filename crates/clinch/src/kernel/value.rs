//! One argument of a launch, with its type taken away.

use crate::{Image, Pixel, Sampler, buffer::padded, memory::Region};

#[derive(Clone)]
pub enum Value<'a> {
    Buffer(Region<'a>),
    Image(Region<'a>, [usize; 3]),
    Sampler(&'a Sampler),
    Scalar(&'a [u8]),
    /// A number of elements.
    Local(usize),
}

impl<'a> Value<'a> {
    pub(crate) fn image<P: Pixel, const D: usize>(image: &'a Image<P, D>) -> Self {
        Self::Image(image.pixels(), padded(image.size(), 1))
    }

    /// The number of elements, or of pixels.
    pub(crate) fn len(&self, element_size: usize) -> usize {
        match self {
            Self::Buffer(region) => region.bytes.len() / element_size,
            Self::Image(_, size) => size.iter().product(),
            Self::Local(len) => *len,
            Self::Sampler(_) | Self::Scalar(_) => 1,
        }
    }

    pub(crate) fn sides<const D: usize>(&self) -> [usize; D] {
        std::array::from_fn(|axis| if let Self::Image(_, size) = self { size[axis] } else { 0 })
    }

    pub(crate) fn bytes(&self) -> &'a [u8] {
        if let Self::Scalar(bytes) = self { bytes } else { &[] }
    }

    pub(crate) fn region(&self) -> Option<&Region<'a>> {
        if let Self::Buffer(region) | Self::Image(region, _) = self { Some(region) } else { None }
    }
}
