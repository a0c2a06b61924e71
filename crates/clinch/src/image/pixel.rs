//! The types that an image can hold.

use crate::{Element, Error, Result, driver::ImageFormat};
use clinch_sys::*;

/// How kernels see the channels of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channels {
    /// As they are stored: through `read_imageui`, `read_imagei` or `read_imagef`, by their type.
    Plain,
    /// 8- or 16-bit integers as floats from 0 (or -1, if signed) to 1, through `read_imagef`. Unlike plain
    /// integers, these can be interpolated.
    Normalized,
}

/// A pixel: one, two or four channels of `u8`, `u16`, `u32`, `i8`, `i16`, `i32` or `f32`, such as `[u8; 4]`.
pub trait Pixel: Element + sealed::Pixel {}

mod sealed {
    pub trait Pixel {
        const ORDER: u32;
        const PLAIN: u32;
        const NORMALIZED: Option<u32>;
    }
}

macro_rules! pixels {
    ($($channel:ty: $plain:expr, $normalized:expr;)*) => {$(
        pixels!(@one $channel, CL_R, $plain, $normalized);
        pixels!(@one [$channel; 2], CL_RG, $plain, $normalized);
        pixels!(@one [$channel; 4], CL_RGBA, $plain, $normalized);
    )*};
    (@one $pixel:ty, $order:expr, $plain:expr, $normalized:expr) => {
        impl Pixel for $pixel {}
        impl sealed::Pixel for $pixel {
            const ORDER: u32 = $order;
            const PLAIN: u32 = $plain;
            const NORMALIZED: Option<u32> = $normalized;
        }
    };
}

pixels! {
    u8: CL_UNSIGNED_INT8, Some(CL_UNORM_INT8);
    u16: CL_UNSIGNED_INT16, Some(CL_UNORM_INT16);
    u32: CL_UNSIGNED_INT32, None;
    i8: CL_SIGNED_INT8, Some(CL_SNORM_INT8);
    i16: CL_SIGNED_INT16, Some(CL_SNORM_INT16);
    i32: CL_SIGNED_INT32, None;
    f32: CL_FLOAT, None;
}

pub(super) fn format<P: Pixel>(channels: Channels) -> Result<ImageFormat> {
    let channel = match channels {
        Channels::Plain => P::PLAIN,
        Channels::Normalized => P::NORMALIZED.ok_or_else(|| {
            Error::invalid("only 8- and 16-bit integers can be normalized; use `Channels::Plain`")
        })?,
    };
    Ok(ImageFormat { order: P::ORDER, channel })
}
