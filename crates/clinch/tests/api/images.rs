//! Images and samplers.

use crate::rig::*;
use clinch::{
    Channels, Context, Edge, Error, Filter, Image, InImage, InOutImage, Layered, Layering, Out, OutImage,
    Result, Sampler,
    dynamic::{Args, Dynamic, Role},
};

const SOURCE: &str = "
    kernel void shift(read_only image2d_t from, sampler_t sampler, write_only image2d_t to) {
        int2 at = (int2)((int)get_global_id(0), (int)get_global_id(1));
        write_imageui(to, at, read_imageui(from, sampler, at - (int2)(1, 0)));
    }
    kernel void column(read_only image3d_t volume, sampler_t sampler, global float *out) {
        out[get_global_id(0)] = read_imagef(volume, sampler, (float4)(0.75f, 0.25f, 0.25f + 0.5f * get_global_id(0), 0)).x;
    }";

fn pixels(len: u8) -> Vec<[u8; 4]> {
    (1..=len).map(|value| [value; 4]).collect()
}

#[test]
fn a_kernel_reads_one_image_and_writes_another() -> Result<()> {
    unless_known_to_lack_it(on_both_paths(|Rig { gpu, .. }| {
        // SAFETY: a work item reads through the sampler and writes its own pixel.
        let shift = unsafe {
            gpu.build(SOURCE)?.kernel::<(InImage<2>, Sampler, OutImage<2>)>("shift")?.dimensions(2)
        };
        let (mut from, mut to) =
            (gpu.image([3, 2], Channels::Plain)?, gpu.image::<[u8; 4], 2>([3, 2], Channels::Plain)?);
        from.write(pixels(6))?;
        for (edge, expected) in [(Edge::Clamp, [1, 1, 2, 4, 4, 5]), (Edge::Border, [0, 1, 2, 0, 4, 5])] {
            shift.launch([3, 2], (&from, &gpu.sampler(Filter::Nearest, edge)?, &mut to))?;
            assert_eq!(to.download()?.wait()?, expected.map(|value| [value; 4]));
        }
        let sampler = gpu.sampler(Filter::Nearest, Edge::Clamp)?;
        assert_error!(
            shift.launch([2, 3], (&from, &sampler, &mut to)),
            Error::Extent { needed: 3, len: 2, .. }
        );
        Ok(())
    }))
}

#[test]
fn a_volume_is_sampled_with_normalized_coordinates() -> Result<()> {
    unless_known_to_lack_it(on_both_paths(|Rig { gpu, .. }| {
        let column = gpu.build(SOURCE)?;
        // SAFETY: a work item reads through the sampler, at any place, and writes its own element.
        let column =
            unsafe { column.kernel::<(InImage<3>, Sampler, Out<f32>)>("column")?.extent(0, |_, _| 0)? };
        let (mut volume, mut out) = (gpu.image([2, 2, 2], Channels::Normalized)?, gpu.buffer(4)?);
        volume.write_rect([1, 0, 1], [1, 1, 1], vec![[255_u8; 4]])?;
        column.launch(4, (&volume, &gpu.normalized_sampler(Filter::Nearest, Edge::Repeat)?, &mut out))?;
        out.to_vec().map(|out| assert_eq!(out, [0.0, 1.0, 0.0, 1.0]))
    }))
}

#[test]
fn pixels_move_between_images_buffers_and_the_host() -> Result<()> {
    unless_known_to_lack_it(on_both_paths(|Rig { gpu, .. }| {
        let (mut first, mut second) =
            (gpu.image([3, 2], Channels::Plain)?, gpu.image([3, 2], Channels::Plain)?);
        let mut buffer = gpu.upload(pixels(8))?;
        first.copy_from_buffer(&*buffer.slice(2..)?)?;
        second.copy_from(&first)?;
        second.copy_to_buffer(&mut *buffer.slice_mut(..6)?)?;
        assert_eq!(second.download_rect([1, 0], [2, 2])?.wait()?, [[4; 4], [5; 4], [7; 4], [8; 4]]);
        assert_eq!(buffer.slice(..6)?.to_vec()?, pixels(8)[2..]);

        // A cast lets pixels start at any byte.
        let mut bytes = gpu.upload((0..27).collect::<Vec<u8>>())?;
        first.copy_from_buffer(&*bytes.slice(1..25)?.cast_ref()?)?;
        first.copy_to_buffer(&mut *bytes.slice_mut(3..)?.cast_mut()?)?;
        assert!(bytes.to_vec()?.into_iter().eq((0..3).chain(1..25)));

        let large: Vec<_> = (0..512 * 300).map(|i| [i as f32; 4]).collect();
        let mut image = gpu.image([512, 300], Channels::Plain)?;
        image.write(large.clone())?;
        image.download_into(vec![[0.0; 4]; large.len()])?.wait().map(|got| assert!(got == large))
    }))
}

#[test]
fn what_a_device_cannot_do_with_images_is_an_error() -> Result<()> {
    let gpu = Context::new()?;
    assert_error!(gpu.image::<u8, 2>([1 << 30, 1], Channels::Plain), Error::Unsupported { .. }, "images");
    assert_error!(
        gpu.image::<f32, 2>([1, 1], Channels::Normalized),
        Error::Invalid { .. } | Error::Unsupported { .. }
    );
    assert_error!(gpu.sampler(Filter::Nearest, Edge::Repeat), Error::Invalid { .. }, "normalized_sampler");
    Ok(())
}

const KINDS: &str = "
    #define X (int)get_global_id(0)
    #define XY (int2)(X, (int)get_global_id(1))
    #define XYZ (int4)(XY, (int)get_global_id(2), 0)
    kernel void line(read_only image1d_t from, write_only image1d_t to) {
        write_imageui(to, X, read_imageui(from, X) + (uint4)(X));
    }
    kernel void lines(read_only image1d_array_t from, write_only image1d_array_t to) {
        write_imageui(to, XY, read_imageui(from, XY) + (uint4)(10 * XY.y));
    }
    kernel void planes(read_only image2d_array_t from, write_only image2d_array_t to) {
        write_imageui(to, XYZ, read_imageui(from, XYZ) + (uint4)(10 * XYZ.z));
    }";

fn firsts<const D: usize>(image: &Image<[u8; 4], D, impl Layering>) -> Result<Vec<u8>> {
    Ok(image.to_vec()?.into_iter().map(|pixel| pixel[0]).collect())
}

#[test]
fn kernels_take_1d_images_and_arrays() -> Result<()> {
    unless_known_to_lack_it(on_both_paths(|Rig { gpu, .. }| {
        let program = gpu.build(KINDS)?;
        // SAFETY: a work item reads and writes its own pixels.
        let (line, lines, planes) = unsafe {
            let line = program.kernel::<(InImage<1>, OutImage<1>)>("line")?;
            let lines = program.kernel::<(InImage<2, Layered>, OutImage<2, Layered>)>("lines")?;
            (line, lines, program.kernel::<Dynamic>("planes")?)
        };
        let (mut from, mut to) = (gpu.image([3], Channels::Plain)?, gpu.image([3], Channels::Plain)?);
        from.write(pixels(3))?;
        line.launch(3, (&from, &mut to))?;
        assert_eq!(firsts(&to)?, [1, 3, 5]);

        let (mut from, mut to) =
            (gpu.image_array([3, 2], Channels::Plain)?, gpu.image_array([3, 2], Channels::Plain)?);
        from.write(pixels(6))?;
        lines.launch([2, 2], (&from, &mut to))?;
        assert_eq!(firsts(&to)?, [1, 2, 0, 14, 15, 0]);
        assert_error!(lines.launch([3, 3], (&from, &mut to)), Error::Extent { needed: 3, len: 2, .. });

        let new = || gpu.image_array([2, 1, 3], Channels::Plain);
        let (mut from, mut to, volume) =
            (new()?, new()?, gpu.image::<[u8; 4], 3>([2, 1, 3], Channels::Plain)?);
        from.write_rect([0, 0, 1], [2, 1, 2], pixels(4))?;
        planes.launch([2, 1, 3], Args::new().image(&from).image_mut(&mut to))?;
        assert_eq!(firsts(&to)?, [0, 0, 11, 12, 23, 24]);
        assert_eq!(program.roles("planes")?, [Role::InImageArray(3), Role::OutImageArray(3)]);
        let wrong = planes.launch([2, 1, 3], Args::new().image(&volume).image_mut(&mut to));
        assert_error!(wrong, Error::Signature { .. }, "an array of 2D images", "a 3D image");
        assert_error!(
            program.unchecked_kernel::<(InImage<2>, OutImage<2>)>("lines"),
            Error::Signature { .. },
            "array"
        );
        Ok(())
    }))
}

#[test]
fn a_kernel_changes_an_image_in_place() -> Result<()> {
    for checked in [false, true] {
        let gpu = Context::builder().checked(checked).open()?;
        let count = gpu.device().info(clinch_sys::CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS);
        if !count.is_ok_and(|count| count != [0; 4]) {
            let known = ["NVIDIA CUDA", "rusticl"].contains(&gpu.device().platform());
            assert!(known, "{} should have read_write images", gpu.device());
            return Ok(());
        }
        let source = "kernel void bump(read_write image2d_t image, global uint *old) {
            int2 at = (int2)((int)get_global_id(0), 0);
            uint4 pixel = read_imageui(image, at);
            old[at.x] = pixel.x;
            write_imageui(image, at, pixel + (uint4)(10));
        }";
        // SAFETY: a work item uses its own pixel and its own element.
        let bump =
            unsafe { gpu.build_with(source, "-cl-std=CL3.0")?.kernel::<(InOutImage<2>, Out<u32>)>("bump")? };
        let (mut image, mut old) = (gpu.image([2, 1], Channels::Plain)?, gpu.buffer(2)?);
        image.write(pixels(2))?;
        (0..2).try_for_each(|_| bump.launch(2, (&mut image, &mut old)).map(drop))?;
        assert_eq!((firsts(&image)?, old.to_vec()?), (vec![21, 22], vec![11, 12]));
    }
    Ok(())
}

#[test]
fn images_have_the_methods_of_buffers() -> Result<()> {
    fn exercise<const D: usize>(mut image: Image<[i8; 4], D, impl Layering>) -> Result<()> {
        let (gpu, len) = (image.context().clone(), image.len());
        assert_eq!(image.to_vec()?, vec![[0; 4]; len]);
        // As a normalized float, -128 is the same as -127.
        image.fill([-128, -127, 0, 127])?;
        assert!(image.to_vec()? == vec![[-128, -127, 0, 127]; len]);
        let (data, mut found): (Vec<_>, _) = (
            (0..len).map(|index| (index as u32).to_le_bytes().map(|byte| byte as i8)).collect(),
            vec![[0; 4]; len],
        );
        image.write_from(&data)?;
        image.read_into(&mut found)?;
        assert!(found == data);
        assert_error!(image.write_from(&data[1..]), Error::LengthMismatch { .. });

        let (gate, opened) = gpu.gate();
        image.hold_until(&opened)?;
        image.write_when(gpu.host_step(move || vec![[5; 4]; len]))?;
        let download = pollster::block_on(image.download_when_ready())?;
        assert!(!download.is_done());
        gate.open();
        download.wait().map(|found| assert!(found == vec![[5; 4]; len]))
    }
    unless_known_to_lack_it(on_both_paths(|Rig { gpu, .. }| {
        // Not every device has signed normalized channels.
        let channels = gpu
            .image::<[i8; 4], 1>([1], Channels::Normalized)
            .map_or(Channels::Plain, |_| Channels::Normalized);
        exercise(gpu.image([5], channels)?)?;
        exercise(gpu.image([400, 300], channels)?)?;
        exercise(gpu.image([3, 4, 5], channels)?)?;
        exercise(gpu.image_array([5, 3], channels)?)?;
        exercise(gpu.image_array([5, 3, 2], channels)?)
    }))
}

#[test]
fn a_type_that_clinch_cannot_pass_is_not_blamed_on_the_device() -> Result<()> {
    let program = Context::new()?.build("kernel void k(read_only image1d_buffer_t image) {}")?;
    assert_error!(program.roles("k"), Error::Signature { .. }, "`image1d_buffer_t`", "on any device", "lend");
    Ok(())
}
