//! Transfers, copies, fills and maps, whole and by range.

use crate::rig::*;
use clinch::{Context, Rect, Result};
use std::sync::Arc;

#[test]
fn borrowed_transfers_are_right_on_both_sides_of_each_change_of_route() -> Result<()> {
    on_both_paths(|rig| {
        // The last has so many chunks that their pinned blocks are used again.
        for len in
            [256 << 10, 512 << 10, 4 << 20, 28 << 20].into_iter().flat_map(|bytes| [bytes / 4, bytes / 4 + 1])
        {
            let (mut buffer, mut data) = (rig.gpu.buffer(len + 1)?, ramp(len));
            buffer.slice_mut(1..)?.write_from(&data)?;
            data.fill(-1);
            rig.add.launch(1, (&mut buffer, -1))?;
            buffer.slice(..len)?.read_into(&mut data)?;
            assert!(data.into_iter().eq(-1..len as i32 - 1), "for {len} elements");
        }
        Ok(())
    })
}

#[test]
fn a_small_borrowed_upload_never_waits_for_its_turn() -> Result<()> {
    on_both_paths(|rig| {
        let (data, (gate, opened)) = (ramp((256 << 10) / 4), rig.gpu.gate());
        let mut buffer = rig.gpu.buffer(data.len())?;
        buffer.hold_until(&opened)?;
        buffer.write_from(&data)?;
        gate.open();
        buffer.to_vec().map(|found| assert!(found == data))
    })
}

#[test]
fn a_download_reuses_a_large_vector_that_an_upload_has_finished_with() -> Result<()> {
    on_both_paths(|rig| {
        let (data, zeros) = (ramp(LARGE), rig.gpu.buffer::<i32>(LARGE)?);
        // No allocator would give a new vector this capacity.
        let mut roomy = Vec::<i32>::with_capacity(LARGE + 77);
        roomy.extend(&data);
        let (gate, opened) = rig.gpu.gate();
        let mut buffer = rig.gpu.buffer(LARGE)?;
        buffer.hold_until(&opened)?;
        buffer.write(roomy)?;
        gate.open();
        rig.gpu.finish()?;
        let (reused, new) = (zeros.to_vec()?, buffer.to_vec()?);
        assert_eq!((reused.len(), reused.capacity(), new == data), (LARGE, LARGE + 77, true));
        assert_all(&reused, 0);
        Ok(())
    })
}

#[test]
fn every_kind_of_owner_goes_up_and_comes_back() -> Result<()> {
    on_both_paths(|rig| {
        for len in [1, SMALL, LARGE] {
            let (gpu, values) = (&rig.gpu, ramp(len));
            let mut pinned = gpu.pinned(len)?;
            pinned.copy_from_slice(&values);
            let (from_pinned, pinned) = gpu.upload_returning(pinned)?;
            let (mut borrowed, mut back) = (gpu.buffer(len)?, vec![0; len]);
            borrowed.write_from(&values)?;
            let boxed = gpu.upload(values.clone().into_boxed_slice())?;
            let mut pinned = pinned.wait()?;
            for buffer in [from_pinned, borrowed, boxed, gpu.upload(Arc::<[i32]>::from(&*values))?] {
                pinned.fill(-1);
                pinned = buffer.download_into(pinned)?.wait()?;
                back.fill(-1);
                buffer.read_into(&mut back)?;
                assert!(*pinned == values && back == values);
            }
        }
        Ok(())
    })
}

#[test]
fn a_returned_vector_is_the_same_allocation() -> Result<()> {
    on_both_paths(|rig| {
        let values = ramp(LARGE);
        let (address, mut buffer) = (values.as_ptr(), rig.gpu.buffer(LARGE + 9)?);
        let values = buffer.slice_mut(7..LARGE + 7)?.write(values)?.wait()?;
        let values = buffer.slice(8..LARGE + 8)?.download_into(values)?.wait()?;
        assert_eq!(
            (values.as_ptr(), values[0], &values[LARGE - 2..]),
            (address, 1, &[LARGE as i32 - 1, 0][..])
        );
        Ok(())
    })
}

#[test]
fn only_what_nothing_else_sets_is_zeroed() -> Result<()> {
    on_both_paths(|rig| {
        rig.gpu.upload(vec![-1; 1024])?;
        rig.gpu.finish()?;
        let mut buffer = rig.gpu.buffer(1024)?;
        assert_eq!(rig.gpu.counters().pool_hits, 1);
        rig.set.launch(32, (&mut buffer, 1))?;
        buffer.slice_mut(100..132)?.write(vec![2; 32])?;
        assert_all(&buffer.slice(..32)?.to_vec()?, 1);
        assert_eq!(rig.gpu.counters().bytes_filled, 0);
        assert_eq!(buffer.to_vec()?, [vec![1; 32], vec![0; 68], vec![2; 32], vec![0; 892]].concat());
        assert_eq!(rig.gpu.counters().bytes_filled, 4 * (1024 - 64));
        Ok(())
    })
}

#[test]
fn elements_of_any_size_fill() -> Result<()> {
    fn fills<const N: usize>(gpu: &Context, value: [u8; N], len: usize) -> Result<()> {
        let mut buffer = gpu.buffer(len + 2)?;
        buffer.slice_mut(1..=len)?.fill(value)?;
        buffer
            .to_vec()
            .map(|got| assert!(got == [vec![[0; N]], vec![value; len], vec![[0; N]]].concat(), "{N} bytes"))
    }
    on_both_paths(|rig| {
        fills(&rig.gpu, [1, 2, 3], 100_001)?;
        fills(&rig.gpu, [1, 2, 1, 2, 1, 2], 5)?;
        fills::<16>(&rig.gpu, std::array::from_fn(|i| i as u8), 5)?;
        fills::<256>(&rig.gpu, std::array::from_fn(|i| i as u8), 700)
    })
}

#[test]
fn copies_within_a_buffer_may_overlap() -> Result<()> {
    let gpu = Context::new()?;
    let (mut expected, mut buffer) = (ramp(20), gpu.upload(ramp(20))?);
    for (from, to) in [(0..5, 10), (2..12, 5), (8..20, 0), (4..9, 4)] {
        expected.copy_within(from.clone(), to);
        buffer.copy_within(from, to)?;
    }
    buffer.to_vec().map(|got| assert_eq!(got, expected))
}

#[test]
fn boxes_move_between_arrays_of_different_shapes() -> Result<()> {
    on_both_paths(|rig| {
        let inner = Rect::new([4, 3, 3], [1, 1, 1], [2, 2, 2]);
        let expected = [17, 18, 21, 22, 29, 30, 33, 34];
        let (mut buffer, mut packed) = (rig.gpu.buffer(41)?, rig.gpu.buffer(8)?);
        let mut array = buffer.slice_mut(5..)?;
        array.write_rect(inner, ramp(36), inner)?;
        packed.copy_rect_from(Rect::whole([2, 2, 2]), &array, inner)?;
        assert_eq!(
            (packed.to_vec()?, array.download_rect(inner)?.wait()?),
            (expected.into(), expected.into())
        );
        let around = |rest| {
            ramp(36).into_iter().map(|i| if expected.contains(&i) { i } else { rest }).collect::<Vec<_>>()
        };
        assert_eq!(array.download_rect_into(inner, vec![-1; 36], inner)?.wait()?, around(-1));
        array.to_vec().map(|got| assert_eq!(got, around(0)))
    })
}

#[test]
fn maps_take_part_in_the_order() -> Result<()> {
    on_both_paths(|rig| {
        let (mut buffer, mut copy) = (rig.gpu.buffer(SMALL)?, rig.gpu.buffer(SMALL)?);
        rig.add.launch(SMALL, (&mut buffer, 1))?;
        pollster::block_on(buffer.map_mut_async())?.iter_mut().for_each(|value| *value *= 10);
        drop(buffer.map_mut_async());
        rig.add.launch(SMALL, (&mut buffer, 1))?;
        let (first, second) = (buffer.map()?, pollster::block_on(buffer.map_async())?);
        rig.slow_copy.launch(SMALL, (&buffer, &mut copy))?;
        [&*first, &*second, &copy.to_vec()?].into_iter().for_each(|values| assert_all(values, 11));
        Ok(())
    })
}

#[test]
fn data_moves_between_all_devices_in_program_order() -> Result<()> {
    let rig = Rig::discrete()?;
    for device in clinch::Device::all()? {
        let mut buffer = rig.gpu.upload(vec![1; LARGE])?;
        let abroad = Context::on(&device)?.import(&buffer)?;
        buffer.fill(-1)?;
        buffer.write_when(abroad.download()?)?;
        rig.add.launch(LARGE, (&mut buffer, 1))?;
        assert_all(&buffer.to_vec()?, 2);
    }
    Ok(())
}

#[test]
fn profiling_times_each_command() -> Result<()> {
    unless_known_to_lack_it((|| {
        let rig = Rig::with(Context::builder().profiling(true))?;
        let (source, mut copy) = (rig.gpu.upload(ramp(SMALL))?, rig.gpu.buffer(SMALL)?);
        rig.slow_copy.launch(SMALL, (&source, &mut copy))?;
        copy.to_vec()?;
        let timings = rig.gpu.take_timings();
        let commands: Vec<_> = timings.iter().map(|timing| (&*timing.name, &*timing.lane)).collect();
        assert_eq!(commands, [("upload", "upload"), ("slow_copy", "compute"), ("download", "download")]);
        assert!(!timings[1].duration.is_zero() && rig.gpu.take_timings().is_empty());
        Ok(())
    })())
}
