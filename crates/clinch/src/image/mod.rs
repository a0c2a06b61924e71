//! Two- and three-dimensional images.

mod pixel;
mod sampler;

pub use pixel::{Channels, Pixel};
pub(crate) use sampler::Samplers;
pub use sampler::{Edge, Filter, Sampler};

use crate::{
    Context, DeviceSlice, Error, HostSource, HostTarget, Pending, Rect, Result,
    buffer::{End, copy_shaped, padded},
    driver::{ImageFormat, Memory, Operation, Pixels, Shape},
    memory::{Lent, Object, Operand, Region, byte_len},
};
use std::{marker::PhantomData, sync::Arc};

/// Pixels in `D` dimensions, 2 or 3, which kernels read through samplers. It is ordered, zeroed and dropped like a
/// [`Buffer`](crate::Buffer). On the host its pixels lie row after row.
///
/// ```
/// use clinch::{Channels, Context, Edge, Filter, InImage, Out, Sampler};
///
/// let gpu = Context::new()?;
/// let program = gpu.build(
///     "kernel void between(read_only image2d_t image, sampler_t sampler, global float *out) {
///          int x = get_global_id(0);
///          out[x] = read_imagef(image, sampler, (float2)(x + 1.0f, 0.5f)).x;
///      }",
/// )?;
/// // SAFETY: a work item reads through the sampler and writes its own element of `out`.
/// let between = unsafe { program.kernel::<(InImage<2>, Sampler, Out<f32>)>("between")? };
///
/// let mut image = gpu.image::<[f32; 4], 2>([3, 1], Channels::Plain)?;
/// image.write(vec![[0.0; 4], [2.0; 4], [6.0; 4]])?;
/// let mut out = gpu.buffer(2)?;
/// between.launch(2, (&image, &gpu.sampler(Filter::Linear, Edge::Clamp)?, &mut out))?;
/// assert_eq!(out.to_vec()?, [1.0, 4.0]);
/// # Ok::<(), clinch::Error>(())
/// ```
pub struct Image<P, const D: usize> {
    object: Arc<Object>,
    size: [usize; D],
    format: ImageFormat,
    pixel: PhantomData<P>,
}

crate::debug!([P, const D: usize] Image<P, D>, |image| size: image.size);

fn pixel_box<P, const D: usize>(origin: [usize; D], size: [usize; D]) -> Pixels {
    Pixels { origin: padded(origin, 0), size: padded(size, 1), bytes_each: size_of::<P>() }
}

fn ensure_images(context: &Context) -> Result<()> {
    if context.device().has_images() { Ok(()) } else { Err(Error::unsupported("images")) }
}

impl Context {
    /// An image of this width, height and maybe depth, whose pixels read as zeros.
    pub fn image<P: Pixel, const D: usize>(
        &self,
        size: [usize; D],
        channels: Channels,
    ) -> Result<Image<P, D>> {
        const { assert!(D == 2 || D == 3, "an image has two or three dimensions") };
        ensure_images(self)?;
        let (info, format) = (&self.device().info, pixel::format::<P>(channels)?);
        let largest = if D == 3 { info.largest_image_3d } else { info.largest_image_2d };
        if size.iter().zip(largest).any(|(side, largest)| *side > largest) {
            return Err(Error::unsupported(format!(
                "images of {size:?} pixels, only up to {:?}",
                &largest[..D]
            )));
        }
        if !Memory::supports_image(&self.core.raw, format, D)? {
            return Err(Error::unsupported(format!(
                "{D}D images of {channels:?} {}",
                std::any::type_name::<P>()
            )));
        }
        let bytes = byte_len::<P>(size.iter().fold(1, |all, side| side.saturating_mul(all)))?;
        let allocate = || self.core.pool.allocate(bytes, |context| Memory::image(context, format, &size));
        let object =
            Object::image(self, (bytes > 0).then(allocate).transpose()?, pixel_box::<P, D>([0; D], size));
        Ok(Image { object, size, format, pixel: PhantomData })
    }
}

impl<P: Pixel, const D: usize> Image<P, D> {
    /// The width, the height and maybe the depth.
    pub fn size(&self) -> [usize; D] {
        self.size
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.object.context
    }

    pub(crate) fn pixels(&self) -> Region<'_> {
        Region::new(&self.object, 0..self.object.size())
    }

    fn len(&self) -> usize {
        self.object.size() / size_of::<P>()
    }

    /// Uploads all the pixels. It returns at once, and the future gives `data` back.
    pub fn write<H: HostSource<Item = P>>(&mut self, data: H) -> Result<Pending<H>> {
        self.write_rect([0; D], self.size, data)
    }

    /// Uploads `size` pixels to `origin`.
    pub fn write_rect<H: HostSource<Item = P>>(
        &mut self,
        origin: [usize; D],
        size: [usize; D],
        data: H,
    ) -> Result<Pending<H>> {
        let (shape, lent) = (self.shape(origin, size)?, Lent::source(data));
        Error::unless_equal(lent.span.len() / size_of::<P>(), size.iter().product())?;
        lent.transfer(
            if size == self.size { self.pixels().overwritten() } else { self.pixels().updated() },
            shape,
        )
    }

    /// Downloads all the pixels into a new vector. It returns at once.
    pub fn download(&self) -> Result<Pending<Vec<P>>> {
        self.download_rect([0; D], self.size)
    }

    /// Downloads `size` pixels from `origin` into a new vector.
    pub fn download_rect(&self, origin: [usize; D], size: [usize; D]) -> Result<Pending<Vec<P>>> {
        let shape = self.shape(origin, size)?;
        Lent::fresh(size.iter().product())?.transfer(self.pixels().read(), shape)
    }

    /// Downloads all the pixels into `target`, which the future gives back.
    pub fn download_into<H: HostTarget<Item = P>>(&self, target: H) -> Result<Pending<H>> {
        let lent = Lent::target(target);
        Error::unless_equal(self.len(), lent.span.len() / size_of::<P>())?;
        lent.transfer(self.pixels().read(), self.shape([0; D], self.size)?)
    }

    fn shape(&self, origin: [usize; D], size: [usize; D]) -> Result<Shape> {
        let pixels = pixel_box::<P, D>(origin, size);
        Rect::ensure_inside(pixels.origin, pixels.size, padded(self.size, 1)).map(|()| Shape::Image(pixels))
    }

    /// Copies all the pixels of an image with the same size and channels.
    pub fn copy_from(&mut self, source: &Self) -> Result<Pending<()>> {
        if source.size != self.size || source.format != self.format {
            return Err(Error::invalid(
                "the images differ in size or channels; copy through a buffer or a kernel",
            ));
        }
        self.copy(&source.pixels(), &self.pixels(), |(from, _), (to, _), pixels| Operation::CopyImage {
            images: [from, to],
            pixels,
        })
    }

    /// Sets all the pixels from a buffer that holds them row after row.
    pub fn copy_from_buffer(&mut self, source: &DeviceSlice<P>) -> Result<Pending<()>> {
        self.copy(&source.region(), &self.pixels(), |(buffer, offset), (image, _), pixels| {
            Operation::BufferToImage { buffer, offset, image, pixels }
        })
    }

    /// Copies all the pixels into a buffer, row after row.
    pub fn copy_to_buffer(&self, target: &mut DeviceSlice<P>) -> Result<Pending<()>> {
        self.copy(&self.pixels(), &target.region(), |(image, _), (buffer, offset), pixels| {
            Operation::ImageToBuffer { image, pixels, buffer, offset }
        })
    }

    fn copy(
        &self,
        source: &Region<'_>,
        target: &Region<'_>,
        operation: impl FnOnce(End, End, Pixels) -> Operation,
    ) -> Result<Pending<()>> {
        source.ensure_in(&target.object.context, || "the source of the copy".into())?;
        Error::unless_equal(source.bytes.len() / size_of::<P>(), target.bytes.len() / size_of::<P>())?;
        copy_shaped(source, target, true, |from, to| {
            operation(from, to, pixel_box::<P, D>([0; D], self.size))
        })
    }
}
