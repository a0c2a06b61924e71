//! Images and samplers. The library's images are typed, so a format that is known at run time picks one of its types.

use crate::{
    foreign::{array, result, start_of},
    future::Future,
    handles::{clinch_context, clinch_image, clinch_sampler},
    host::Host,
    memory::{Memory, Storage, clinch_range},
    registry::{self, Kind},
    status::{Failure, Result, call, clinch_status},
};
use clinch::{
    Channels, Context, DeviceSlice, Edge, Filter, Image, Layering, Pending, Pixel, bytemuck, dynamic::Args,
    raw::Loan,
};
use std::mem::MaybeUninit;

/// The type of an image's channels: 8-bit unsigned integers.
pub const CLINCH_CHANNEL_U8: u32 = 1;
/// 16-bit unsigned integers.
pub const CLINCH_CHANNEL_U16: u32 = 2;
/// 32-bit unsigned integers.
pub const CLINCH_CHANNEL_U32: u32 = 3;
/// 8-bit signed integers.
pub const CLINCH_CHANNEL_I8: u32 = 4;
/// 16-bit signed integers.
pub const CLINCH_CHANNEL_I16: u32 = 5;
/// 32-bit signed integers.
pub const CLINCH_CHANNEL_I32: u32 = 6;
/// 32-bit floats.
pub const CLINCH_CHANNEL_F32: u32 = 7;

/// A flag of an image: kernels see its 8- or 16-bit integers as floats from 0 (or -1) to 1, through `read_imagef`.
pub const CLINCH_IMAGE_NORMALIZED: u32 = 1;
/// It is an array of images, whose last dimension counts its layers.
pub const CLINCH_IMAGE_ARRAY: u32 = 2;

/// A flag of a sampler: it interpolates between pixels, instead of taking the nearest.
pub const CLINCH_SAMPLER_LINEAR: u32 = 1;
/// Its coordinates run from 0 to 1 across the image, instead of counting pixels.
pub const CLINCH_SAMPLER_NORMALIZED: u32 = 2;

/// What a read outside an image gives: the nearest pixel of the edge.
pub const CLINCH_EDGE_CLAMP: u32 = 0;
/// Zeros.
pub const CLINCH_EDGE_BORDER: u32 = 1;
/// The image again. This needs normalized coordinates.
pub const CLINCH_EDGE_REPEAT: u32 = 2;
/// The image again, flipped each time. This needs normalized coordinates.
pub const CLINCH_EDGE_REFLECT: u32 = 3;

/// An image of any type. Callers have checked that the other side of a transfer has its size.
pub(crate) trait AnyImage: Send + Sync {
    /// In bytes.
    fn size(&self) -> usize;
    fn write_from(&mut self, data: &[u8]) -> Result<()>;
    fn read_into(&self, data: &mut [u8]) -> Result<()>;
    fn upload(&mut self, host: Host) -> Result<Future>;
    fn download(&self, host: Host) -> Result<Future>;
    fn copy_from(&mut self, source: &DeviceSlice<u8>) -> clinch::Result<Pending<()>>;
    fn copy_to(&self, target: &mut DeviceSlice<u8>) -> clinch::Result<Pending<()>>;
    fn hold_until(&mut self, event: &Pending<()>) -> clinch::Result<()>;
    fn pass<'a>(&'a self, args: &mut Args<'a>);
    fn pass_mut<'a>(&'a mut self, args: &mut Args<'a>);
    fn lend(&self) -> Loan<'_>;
    fn lend_mut(&mut self) -> Loan<'_>;
}

impl<P: Pixel, const D: usize, L: Layering> AnyImage for Image<P, D, L> {
    fn size(&self) -> usize {
        self.len() * size_of::<P>()
    }

    fn write_from(&mut self, data: &[u8]) -> Result<()> {
        start_of("data", data.as_ptr().cast::<P>(), self.len())?;
        Ok(self.write_from(bytemuck::try_cast_slice(data).unwrap_or_default())?)
    }

    fn read_into(&self, data: &mut [u8]) -> Result<()> {
        start_of("data", data.as_ptr().cast::<P>(), self.len())?;
        Ok(self.read_into(bytemuck::try_cast_slice_mut(data).unwrap_or_default())?)
    }

    fn upload(&mut self, host: Host) -> Result<Future> {
        Ok(Future::returning(self.write(host.elements()?)?))
    }

    fn download(&self, host: Host) -> Result<Future> {
        Ok(Future::returning(self.download_into(host.elements()?)?))
    }

    fn copy_from(&mut self, source: &DeviceSlice<u8>) -> clinch::Result<Pending<()>> {
        self.copy_from_buffer(&*source.cast_ref()?)
    }

    fn copy_to(&self, target: &mut DeviceSlice<u8>) -> clinch::Result<Pending<()>> {
        self.copy_to_buffer(&mut *target.cast_mut()?)
    }

    fn hold_until(&mut self, event: &Pending<()>) -> clinch::Result<()> {
        self.hold_until(event)
    }

    fn pass<'a>(&'a self, args: &mut Args<'a>) {
        args.image(self);
    }

    fn pass_mut<'a>(&'a mut self, args: &mut Args<'a>) {
        args.image_mut(self);
    }

    fn lend(&self) -> Loan<'_> {
        Loan::read_image(self)
    }

    fn lend_mut(&mut self) -> Loan<'_> {
        Loan::write_image(self)
    }
}

/// An image of pixels `P`, which the host sees as `Seen`. One such type for each size keeps the code small.
fn create<P: Pixel, Seen: Pixel>(context: &Context, size: &[usize], flags: u32) -> Result<u64> {
    let channels = if flags & CLINCH_IMAGE_NORMALIZED != 0 { Channels::Normalized } else { Channels::Plain };
    let image: Box<dyn AnyImage> = match (size, flags & CLINCH_IMAGE_ARRAY != 0) {
        (&[x], false) => Box::new(context.image::<P, 1>([x], channels)?.cast::<Seen>()?),
        (&[x, y], false) => Box::new(context.image::<P, 2>([x, y], channels)?.cast::<Seen>()?),
        (&[x, y, z], false) => Box::new(context.image::<P, 3>([x, y, z], channels)?.cast::<Seen>()?),
        (&[x, y], true) => Box::new(context.image_array::<P, 2>([x, y], channels)?.cast::<Seen>()?),
        (&[x, y, z], true) => Box::new(context.image_array::<P, 3>([x, y, z], channels)?.cast::<Seen>()?),
        _ => {
            return Err(Failure::invalid(
                "an image has 1 to 3 dimensions, and an array 2 or 3; pass that many sizes",
            ));
        }
    };
    Ok(Memory::register(size_of::<P>(), Storage::Image(image)))
}

/// An image whose pixels read as zeros. `size` has its `dimensions` sides, a pixel has 1, 2 or 4 `channels` of the
/// `CLINCH_CHANNEL_` type, and `flags` are any of the `CLINCH_IMAGE_` ones. On the host the pixels lie row after row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_image_create(
    context: clinch_context,
    size: *const usize,
    dimensions: usize,
    channel_type: u32,
    channels: u32,
    flags: u32,
    image: Option<&mut MaybeUninit<clinch_image>>,
) -> clinch_status {
    call(|| {
        // SAFETY: `size` is null, or has that many sides.
        let (image, size) = (result("image", image)?, unsafe { array("size", size, dimensions) }?);
        if flags > CLINCH_IMAGE_NORMALIZED | CLINCH_IMAGE_ARRAY {
            return Err(Failure::unknown("CLINCH_IMAGE_", flags));
        }
        let by_channels = match channel_type {
            CLINCH_CHANNEL_U8 => [create::<u8, u8>, create::<[u8; 2], [u8; 2]>, create::<[u8; 4], [u8; 4]>],
            CLINCH_CHANNEL_I8 => [create::<i8, u8>, create::<[i8; 2], [u8; 2]>, create::<[i8; 4], [u8; 4]>],
            CLINCH_CHANNEL_U16 => {
                [create::<u16, [u8; 2]>, create::<[u16; 2], [u8; 4]>, create::<[u16; 4], [u16; 4]>]
            }
            CLINCH_CHANNEL_I16 => {
                [create::<i16, [u8; 2]>, create::<[i16; 2], [u8; 4]>, create::<[i16; 4], [u16; 4]>]
            }
            CLINCH_CHANNEL_U32 => {
                [create::<u32, [u8; 4]>, create::<[u32; 2], [u16; 4]>, create::<[u32; 4], [u32; 4]>]
            }
            CLINCH_CHANNEL_I32 => {
                [create::<i32, [u8; 4]>, create::<[i32; 2], [u16; 4]>, create::<[i32; 4], [u32; 4]>]
            }
            CLINCH_CHANNEL_F32 => {
                [create::<f32, [u8; 4]>, create::<[f32; 2], [u16; 4]>, create::<[f32; 4], [u32; 4]>]
            }
            _ => return Err(Failure::unknown("CLINCH_CHANNEL_", channel_type)),
        };
        if ![1, 2, 4].contains(&channels) {
            return Err(Failure::invalid(format!("a pixel cannot have {channels} channels; use 1, 2 or 4")));
        }
        image.id = by_channels[channels.ilog2() as usize](&*context.get()?, size, flags)?;
        Ok(())
    })
}

/// All of an image, with pixels as its elements.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_image_all(image: clinch_image) -> clinch_range {
    clinch_range::all(image.id)
}

/// A sampler with any of the `CLINCH_SAMPLER_` flags, and one of the `CLINCH_EDGE_` constants.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_sampler_create(
    context: clinch_context,
    flags: u32,
    edge: u32,
    sampler: Option<&mut MaybeUninit<clinch_sampler>>,
) -> clinch_status {
    call(|| {
        let (sampler, context) = (result("sampler", sampler)?, context.get()?);
        if flags > CLINCH_SAMPLER_LINEAR | CLINCH_SAMPLER_NORMALIZED {
            return Err(Failure::unknown("CLINCH_SAMPLER_", flags));
        }
        let edge = match edge {
            CLINCH_EDGE_CLAMP => Edge::Clamp,
            CLINCH_EDGE_BORDER => Edge::Border,
            CLINCH_EDGE_REPEAT => Edge::Repeat,
            CLINCH_EDGE_REFLECT => Edge::Reflect,
            _ => return Err(Failure::unknown("CLINCH_EDGE_", edge)),
        };
        let filter = if flags & CLINCH_SAMPLER_LINEAR != 0 { Filter::Linear } else { Filter::Nearest };
        let create = if flags & CLINCH_SAMPLER_NORMALIZED != 0 {
            Context::normalized_sampler
        } else {
            Context::sampler
        };
        sampler.id = registry::add(Kind::Sampler, create(&context, filter, edge)?);
        Ok(())
    })
}
