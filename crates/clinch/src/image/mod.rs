//! Images of one to three dimensions, and arrays of them.

mod pixel;
mod sampler;

pub use pixel::{Channels, Pixel};
pub(crate) use sampler::Samplers;
pub use sampler::{Edge, Filter, Sampler};

use crate::{
    Context, DeviceSlice, Error, HostSource, Pending, Rect, Result,
    buffer::{End, Side, copy_shaped, padded},
    driver::{ImageDescription, Memory, Operation, Pixels, Shape},
    memory::{Lent, Object, Operand, Region, byte_len},
};
use std::{marker::PhantomData, sync::Arc};

/// Whether an [`Image`] is [`Single`] or [`Layered`].
pub trait Layering: sealed::Layering + Send + Sync + 'static {}

/// Marks an `image1d_t`, an `image2d_t` or an `image3d_t`. It is the default.
#[derive(Debug)]
pub enum Single {}

/// Marks an array of images, whose last dimension counts its layers: with two dimensions it is an `image1d_array_t`,
/// and with three an `image2d_array_t`.
#[derive(Debug)]
pub enum Layered {}

impl Layering for Single {}

impl Layering for Layered {}

pub(crate) mod sealed {
    pub trait Layering {
        const IS_ARRAY: bool;
    }

    impl Layering for super::Single {
        const IS_ARRAY: bool = false;
    }

    impl Layering for super::Layered {
        const IS_ARRAY: bool = true;
    }
}

/// Pixels in `D` dimensions, from 1 to 3, which kernels read through samplers. It is ordered, zeroed, transferred and
/// dropped like a [`Buffer`](crate::Buffer), with pixels as its elements. On the host those lie row after row.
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
pub struct Image<P, const D: usize, L = Single> {
    object: Arc<Object>,
    description: ImageDescription,
    pixel: PhantomData<(P, L)>,
}

crate::debug!([P, const D: usize, L] Image<P, D, L>, |image| size: &image.description.size[..D]);

fn pixel_box<P, const D: usize>(origin: [usize; D], size: [usize; D]) -> Pixels {
    Pixels { origin: padded(origin, 0), size: padded(size, 1), bytes_each: size_of::<P>() }
}

fn ensure_images(context: &Context) -> Result<()> {
    if context.device().has_images() { Ok(()) } else { Err(Error::unsupported("images")) }
}

impl Context {
    /// An image of this width and maybe height and depth, whose pixels read as zeros.
    pub fn image<P: Pixel, const D: usize>(
        &self,
        size: [usize; D],
        channels: Channels,
    ) -> Result<Image<P, D>> {
        const { assert!(D >= 1 && D <= 3, "an image has one, two or three dimensions") };
        let info = &self.device().info;
        self.new_image(size, channels, if D == 3 { info.largest_image_3d } else { info.largest_image_2d })
    }

    /// An array of images, whose pixels read as zeros. `size` is `[width, layers]` or `[width, height, layers]`.
    pub fn image_array<P: Pixel, const D: usize>(
        &self,
        size: [usize; D],
        channels: Channels,
    ) -> Result<Image<P, D, Layered>> {
        const { assert!(D == 2 || D == 3, "an array has one or two dimensions, and one more for its layers") };
        let mut largest = self.device().info.largest_image_2d;
        largest[D - 1] = self.device().info.most_image_layers;
        self.new_image(size, channels, largest)
    }

    fn new_image<P: Pixel, const D: usize, L: Layering>(
        &self,
        size: [usize; D],
        channels: Channels,
        largest: [usize; 3],
    ) -> Result<Image<P, D, L>> {
        ensure_images(self)?;
        let description = ImageDescription {
            format: pixel::format::<P>(channels)?,
            bytes_each: size_of::<P>(),
            dimensions: D,
            is_array: L::IS_ARRAY,
            size: padded(size, 1),
        };
        let kind = if L::IS_ARRAY { format!("arrays of {}D images", D - 1) } else { format!("{D}D images") };
        if size.iter().zip(largest).any(|(side, largest)| *side > largest) {
            return Err(Error::unsupported(format!(
                "{kind} of {size:?} pixels, only up to {:?}",
                &largest[..D]
            )));
        }
        if !Memory::supports_image(&self.core.raw, &description, false)? {
            return Err(Error::unsupported(format!("{kind} of {channels:?} {}", std::any::type_name::<P>())));
        }
        Image::described(self, description)
    }
}

impl<P: Pixel, const D: usize, L: Layering> Image<P, D, L> {
    fn described(context: &Context, description: ImageDescription) -> Result<Self> {
        let bytes = byte_len::<P>(description.size.iter().fold(1, |all, side| side.saturating_mul(all)))?;
        let allocate = || context.core.pool.allocate(bytes, |context| Memory::image(context, &description));
        let object = Object::image(context, (bytes > 0).then(allocate).transpose()?, description.all());
        Ok(Self { object, description, pixel: PhantomData })
    }

    /// The same image, whose pixels the host sees as another type of their size. Kernels see them as before.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let mut image = gpu.image::<[u8; 4], 2>([1, 1], clinch::Channels::Plain)?;
    /// image.fill([7; 4])?;
    /// assert_eq!(image.cast::<u32>()?.to_vec()?, [0x0707_0707]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn cast<Q: Pixel>(self) -> Result<Image<Q, D, L>> {
        if size_of::<P>() != size_of::<Q>() {
            return Err(Error::invalid(
                "the two types of pixel differ in size; copy through a buffer or a kernel",
            ));
        }
        Ok(Image { object: self.object, description: self.description, pixel: PhantomData })
    }

    /// The number of pixels along each dimension.
    pub fn size(&self) -> [usize; D] {
        std::array::from_fn(|axis| self.description.size[axis])
    }

    /// The number of pixels.
    pub fn len(&self) -> usize {
        self.object.size() / size_of::<P>()
    }

    /// Whether there are no pixels.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.object.context
    }

    pub(crate) fn pixels(&self) -> Region<'_> {
        Region::new(&self.object, 0..self.object.size())
    }

    pub(crate) fn description(&self) -> &ImageDescription {
        &self.description
    }

    pub(crate) fn side(&self) -> Side<'_> {
        Side { region: self.pixels(), shape: Shape::Image(self.description.all()) }
    }

    /// Sets every pixel to `value`.
    pub fn fill(&mut self, value: P) -> Result<Pending<()>> {
        // A driver's own fill takes normalized channels as floats, which cannot give every stored value.
        let mut pixels = self.context().buffer(self.len())?;
        pixels.fill(value)?;
        self.copy_from_buffer(&pixels)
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
        let access = if size == self.size() { self.pixels().overwritten() } else { self.pixels().updated() };
        lent.transfer(access, shape)
    }

    /// Downloads `size` pixels from `origin` into a new vector.
    pub fn download_rect(&self, origin: [usize; D], size: [usize; D]) -> Result<Pending<Vec<P>>> {
        let shape = self.shape(origin, size)?;
        Lent::fresh(size.iter().product(), self.context())?.transfer(self.pixels().read(), shape)
    }

    fn shape(&self, origin: [usize; D], size: [usize; D]) -> Result<Shape> {
        let pixels = pixel_box::<P, D>(origin, size);
        Rect::ensure_inside(pixels.origin, pixels.size, self.description.size).map(|()| Shape::Image(pixels))
    }

    /// Copies all the pixels of an image with the same size and channels.
    pub fn copy_from(&mut self, source: &Self) -> Result<Pending<()>> {
        if source.description != self.description {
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
        if let Some(mut flat) = self.stand_in()? {
            flat.copy_from_buffer(source)?;
            return self.copy_rows(&flat.pixels(), &self.pixels());
        }
        self.copy(&source.region(), &self.pixels(), |(buffer, offset), (image, _), pixels| {
            Operation::BufferToImage { buffer, offset, image, pixels }
        })
    }

    /// Copies all the pixels into a buffer, row after row.
    pub fn copy_to_buffer(&self, target: &mut DeviceSlice<P>) -> Result<Pending<()>> {
        if let Some(flat) = self.stand_in()? {
            self.copy_rows(&self.pixels(), &flat.pixels())?;
            return flat.copy_to_buffer(target);
        }
        self.copy(&self.pixels(), &target.region(), |(image, _), (buffer, offset), pixels| {
            Operation::ImageToBuffer { image, pixels, buffer, offset }
        })
    }

    /// A 2D image with a row for each layer, where the driver cannot copy between this array and a buffer.
    fn stand_in(&self) -> Result<Option<Image<P, D>>> {
        let needed =
            L::IS_ARRAY && D == 2 && self.context().device().info.quirks.copies_1d_arrays_only_to_images;
        needed
            .then(|| {
                Image::described(self.context(), ImageDescription { is_array: false, ..self.description })
            })
            .transpose()
    }

    fn copy_rows(&self, source: &Region<'_>, target: &Region<'_>) -> Result<Pending<()>> {
        self.copy(source, target, |(from, _), (to, _), pixels| Operation::CopyRows {
            images: [from, to],
            pixels,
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
        copy_shaped(source, target, true, |from, to| operation(from, to, self.description.all()))
    }
}
