//! Every operation past 4 GiB, and past 2^32 work items.
//!
//! Run it with `cargo test --release -p clinch --test large`. It needs 16 GiB on the device and the host together.

#![allow(clippy::disallowed_types, reason = "only the library takes its locks from one module")]

use clinch::{Buffer, Channels, Context, DeviceSlice, Error, Grid, In, InOut, Out, Rect, Result};
use std::{
    ops::Range,
    panic::Location,
    sync::{Mutex, PoisonError},
};

const GIB: usize = 1 << 30;
const LEN: usize = 5 * GIB;
/// A prime, so that bytes which land a power of two away from their place show.
const PERIOD: usize = 65_521;

/// The bytes that an array is expected to hold: one period, repeated.
struct Pattern(Vec<u8>);

impl Pattern {
    fn random(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self((0..PERIOD).map(|_| rng.u8(..)).collect())
    }

    fn of(element: &[u8]) -> Self {
        Self(element.repeat(PERIOD))
    }

    fn write(&self, bytes: &mut [u8]) {
        bytes.chunks_mut(self.0.len()).for_each(|chunk| chunk.copy_from_slice(&self.0[..chunk.len()]));
    }

    fn at(&self, index: usize) -> u8 {
        self.0[index % self.0.len()]
    }

    /// `bytes` should be the pattern from position `start` on.
    #[track_caller]
    fn assert_in(&self, bytes: &[u8], start: usize) {
        let mut period = self.0.clone();
        period.rotate_left(start % self.0.len());
        let wrong = bytes.chunks(period.len()).position(|chunk| *chunk != period[..chunk.len()]);
        assert_eq!(
            wrong.map(|index| start + index * period.len()),
            None,
            "the bytes go wrong soon after this offset"
        );
    }

    /// Downloads in small pieces, so that it does not depend on large transfers being right.
    #[track_caller]
    fn assert_on(&self, device: &DeviceSlice<u8>, start: usize) -> Result<()> {
        // A driver's error says little, so this shows how far a test got.
        println!("comparing at {}", Location::caller());
        let mut host = device.context().pinned(device.len().min(GIB / 4))?;
        let last = device.len() - host.len();
        for offset in (0..last).step_by(host.len()).chain([last]) {
            host = device.slice(offset..offset + host.len())?.download_into(host)?.wait()?;
            self.assert_in(&host, start + offset);
        }
        Ok(())
    }
}

fn fills(gpu: &Context) -> Result<()> {
    let mut buffer = gpu.buffer::<u8>(LEN)?;
    buffer.fill(7)?;
    Pattern::of(&[7]).assert_on(&buffer, 0)?;
    buffer.slice_mut(4 * GIB + 1..)?.fill(8)?;
    assert_eq!(buffer.slice(4 * GIB..4 * GIB + 2)?.to_vec()?, [7, 8]);
    let mut words = buffer.cast::<[u8; 4]>()?;
    words.fill([1, 2, 3, 4])?;
    let buffer = words.cast()?;
    Pattern::of(&[1, 2, 3, 4]).assert_on(&buffer, 0)?;
    let mut odd = buffer.cast::<[u8; 5]>()?;
    odd.fill([1, 2, 3, 4, 5])?;
    Pattern::of(&[1, 2, 3, 4, 5]).assert_on(&*odd.cast()?, 0)?;
    // This gets the same block from the pool.
    Pattern::of(&[0]).assert_on(&*gpu.buffer(LEN)?, 0)
}

fn transfers(gpu: &Context) -> Result<()> {
    let (mut buffer, mut host) = (gpu.buffer::<u8>(LEN)?, vec![0; LEN]);
    let [first, second, third, fourth] = [1, 2, 3, 4].map(Pattern::random);
    first.write(&mut host);
    host = buffer.write(host)?.wait()?;
    first.assert_on(&buffer, 0)?;
    second.write(&mut host);
    buffer.write_from(&host)?;
    host.fill(0);
    second.assert_in(&buffer.download_into(host)?.wait()?, 0);

    second.assert_in(&buffer.map()?, 0);
    second.assert_in(&buffer.slice(4 * GIB + 3..)?.map()?, 4 * GIB + 3);
    third.write(&mut buffer.map_mut()?);
    third.assert_on(&buffer, 0)?;

    let mut pinned = gpu.pinned(LEN)?;
    fourth.write(&mut pinned);
    pinned = buffer.write(pinned)?.wait()?;
    fourth.assert_on(&buffer, 0)?;
    pinned.fill(0);
    buffer.download_into(pinned)?.wait().map(|pinned| fourth.assert_in(&pinned, 0))
}

fn patterned(gpu: &Context, pattern: &Pattern) -> Result<Buffer<u8>> {
    let mut host = vec![0; LEN];
    pattern.write(&mut host);
    let buffer = gpu.upload(host)?;
    gpu.finish().map(|()| buffer)
}

fn copies(gpu: &Context) -> Result<()> {
    let pattern = Pattern::random(5);
    let (mut buffer, mut copy) = (patterned(gpu, &pattern)?, gpu.buffer(LEN)?);
    copy.copy_from(&buffer)?;
    pattern.assert_on(&copy, 0)?;
    drop(copy);
    buffer.copy_within(3.., 0)?;
    pattern.assert_on(&*buffer.slice(..LEN - 3)?, 3)
}

fn rectangles(gpu: &Context) -> Result<()> {
    let pattern = Pattern::random(6);
    let source = patterned(gpu, &pattern)?;
    let boxes = [
        ([1 << 16, LEN >> 16, 1], [1, 1, 0], [(1 << 16) - 2, (LEN >> 16) - 1, 1]),
        ([1 << 16, LEN >> 16, 1], [5, 0, 0], [3, LEN >> 16, 1]),
        ([LEN / 2, 2, 1], [LEN / 2 - 9, 0, 0], [9, 2, 1]),
        ([1 << 10, LEN >> 11, 2], [5, (LEN >> 11) - 4, 0], [7, 4, 2]),
    ];
    for (array, origin, size) in boxes {
        let rect = Rect::new(array, origin, size);
        let rows = (0..size[2]).flat_map(|z| (0..size[1]).map(move |y| (origin[1] + y, origin[2] + z)));
        let starts: Vec<_> = rows.map(|(y, z)| origin[0] + array[0] * (y + array[1] * z)).collect();
        let assert_rows = |packed: &[u8]| {
            for (row, start) in packed.chunks(size[0]).zip(&starts) {
                let ends = |range: Range<usize>| range.clone().take(9).chain(range.rev().take(9));
                assert!(ends(0..size[0]).all(|x| row[x] == pattern.at(start + x)), "{rect:?} at {start}");
            }
        };
        let packed = source.download_rect(rect)?.wait()?;
        assert_rows(&packed);
        let mut target = gpu.buffer(LEN)?;
        target.write_rect(rect, packed, Rect::whole(size))?.wait()?;
        assert_rows(&target.download_rect(rect)?.wait()?);
        target.fill(0)?;
        target.copy_rect_from(rect, &source, rect)?;
        assert_rows(&target.download_rect(rect)?.wait()?);
    }
    Ok(())
}

fn images(gpu: &Context) -> Result<()> {
    // As large as the device allows, up to the size of the other tests.
    let sizes = [[1 << 15, LEN >> 19], [1 << 14, 1 << 14]];
    let size =
        sizes.into_iter().find(|size| gpu.image::<[u32; 4], 2>(*size, Channels::Plain).is_ok()).unwrap();
    let (pattern, len) = (Pattern::random(7), size[0] * size[1]);
    let new = || gpu.image::<[u32; 4], 2>(size, Channels::Plain);
    let (mut image, mut pixels) = (new()?, gpu.buffer(len)?);
    pixels.fill([1; 4])?;
    image.copy_to_buffer(&mut pixels)?;
    Pattern::of(&[0]).assert_on(&*pixels.cast()?, 0)?;
    gpu.trim();

    let mut host = vec![[0; 4]; len];
    pattern.write(clinch::bytemuck::cast_slice_mut(&mut host));
    image.write(host)?.wait()?;
    let mut copy = new()?;
    copy.copy_from(&image)?;
    drop(image);
    let mut pixels = gpu.buffer(len)?;
    copy.copy_to_buffer(&mut pixels)?.wait()?;
    copy = new()?;
    copy.copy_from_buffer(&pixels)?;
    pattern.assert_on(&*pixels.cast()?, 0)?;
    gpu.trim();
    copy.download()?.wait().map(|pixels| pattern.assert_in(clinch::bytemuck::cast_slice(&pixels), 0))
}

fn launches(gpu: &Context) -> Result<()> {
    let program = gpu.build(
        "// A driver that gets the id wrong must fail this test, and not write outside the buffer.
         kernel void repeat(global const uchar *period, ulong len, global uchar *out, ulong most) {
             ulong i = get_global_id(1) * get_global_size(0) + get_global_id(0);
             if (i < most) out[i] = period[i % len];
         }
         kernel void set(global uchar *out) { out[get_global_id(0)] = 1; }",
    )?;
    // SAFETY: a work item reads within `period`, which has `len` bytes in each launch, and writes its own byte.
    let (repeat, set) = unsafe {
        let repeat = program.kernel::<(In<u8>, u64, InOut<u8>, u64)>("repeat")?;
        (repeat.extent(0, |_, (_, len, ..)| len as usize)?, program.kernel::<(Out<u8>,)>("set")?)
    };
    let mut buffer = gpu.buffer::<u8>(LEN)?;
    let grids = [
        Grid::new(3 * GIB),
        Grid::new(LEN),
        Grid::new(LEN).with_local([256]),
        Grid::new([1 << 16, LEN >> 16]),
        Grid::new(GIB / 2).with_offset([4 * GIB + 256]),
        Grid::new(GIB / 2).with_offset([2 * GIB + 256]),
    ];
    for (seed, grid) in (10..).zip(grids) {
        let (pattern, start) = (Pattern::random(seed), grid.offset()[0]);
        match repeat.launch(grid, (&gpu.upload(pattern.0.clone())?, PERIOD as u64, &mut buffer, LEN as u64)) {
            Err(refusal @ Error::Invalid { .. }) => println!("    refused: {refusal}"),
            launched => launched
                .and(pattern.assert_on(&*buffer.slice(start..start + grid.items().unwrap())?, start))?,
        }
    }
    buffer.fill(0)?;
    set.launch(1, (&mut buffer.slice_mut(4 * GIB + 4096..)?,))?;
    buffer.split_at_mut(4 * GIB + 8192)?.1.fill(2)?;
    let bytes = buffer.slice(4 * GIB + 4095..=4 * GIB + 8192)?.to_vec()?;
    assert_eq!([bytes[0], bytes[1], bytes[2], bytes[4096], bytes[4097]], [0, 1, 0, 0, 2]);
    Ok(())
}

fn mirror(gpu: &Context) -> Result<()> {
    let (pattern, mut host) = (Pattern::random(8), vec![0; LEN]);
    pattern.write(&mut host);
    let (mut mirror, mut copy) = (gpu.mirror(host)?, gpu.buffer(LEN)?);
    mirror.edit(LEN - 1..)?[0] ^= 1;
    copy.copy_from(&mirror)?;
    pattern.assert_on(&*copy.slice(..LEN - 1)?, 0)?;
    assert_eq!(copy.slice(LEN - 1..)?.to_vec()?, [pattern.at(LEN - 1) ^ 1]);
    drop(copy);
    // A loan for writing makes the host's copy outdated.
    gpu.lend([clinch::raw::Loan::write(&mut mirror)], |_, _| ())?;
    mirror.read(..LEN - 1).map(|bytes| pattern.assert_in(&bytes, 0))
}

/// The parts take turns, so that only one holds memory at a time.
fn alone(part: fn(&Context) -> Result<()>) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let gpu = Context::builder().pool_limit(LEN).checked(false).open()?;
    println!("on {}", gpu.device());
    part(&gpu).and_then(|()| gpu.finish())
}

macro_rules! tests {
    ($($part:ident),*) => {
        mod on_five_gibibytes {$(
            #[test]
            fn $part() -> clinch::Result<()> {
                super::alone(super::$part)
            }
        )*}
    };
}
tests!(fills, transfers, copies, rectangles, mirror, images, launches);
