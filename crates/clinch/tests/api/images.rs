//! Images and samplers.

use crate::rig::*;
use clinch::{Channels, Context, Edge, Error, Filter, InImage, Out, OutImage, Result, Sampler};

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
