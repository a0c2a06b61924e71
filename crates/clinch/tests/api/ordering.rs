//! Results are those of program order, whatever the lanes and threads.

use crate::rig::*;
use clinch::{Context, Result};
use std::thread;

#[test]
fn a_producer_waits_for_a_consumer_on_another_lane() -> Result<()> {
    on_both_paths(|rig| {
        let consume = rig.slow_copy.on(&rig.gpu.lane()?)?;
        let (mut stage, mut seen) = (rig.gpu.buffer(SMALL)?, Vec::new());
        for value in 0..20 {
            match value % 3 {
                0 => drop(rig.set.launch(SMALL, (&mut stage, value))?),
                1 => drop(stage.write(vec![value; SMALL])?),
                _ => drop(stage.fill(value)?),
            }
            let mut copy = rig.gpu.buffer(SMALL)?;
            consume.launch(SMALL, (&stage, &mut copy))?;
            seen.push(copy);
        }
        seen.iter().zip(0..).try_for_each(|(copy, value)| copy.to_vec().map(|copy| assert_all(&copy, value)))
    })
}

/// cudarc remembers one reader, and ocl tears reads across two queues.
#[test]
fn a_writer_waits_for_two_readers_on_two_lanes() -> Result<()> {
    on_both_paths(|rig| {
        let (first, second) = (rig.slow_copy.on(&rig.gpu.lane()?)?, rig.slow_copy.on(&rig.gpu.lane()?)?);
        let mut shared = rig.gpu.buffer(SMALL)?;
        let (mut early, mut late) = (rig.gpu.buffer(SMALL)?, rig.gpu.buffer(SMALL)?);
        for value in 1..10 {
            shared.fill(value)?;
            // The reader that starts first has more to do, and ends last.
            for _ in 0..4 {
                first.launch(SMALL, (&shared, &mut early))?;
            }
            second.launch(SMALL, (&shared, &mut late))?;
            rig.set.launch(SMALL, (&mut shared, -1))?;
            assert_all(&early.to_vec()?, value);
            assert_all(&late.to_vec()?, value);
        }
        Ok(())
    })
}

#[test]
fn downloads_are_never_torn_by_later_uploads() -> Result<()> {
    on_both_paths(|rig| {
        let (mut buffer, mut downloads) = (rig.gpu.buffer(LARGE)?, Vec::new());
        for value in 0..6 {
            buffer.write(vec![value; LARGE])?;
            rig.add.launch(LARGE, (&mut buffer, 100))?;
            downloads.push(buffer.download()?);
        }
        downloads
            .into_iter()
            .zip(100..)
            .try_for_each(|(download, value)| download.wait().map(|got| assert_all(&got, value)))
    })
}

/// PyOpenCL's pool hands out buffers that are still in use.
#[test]
fn a_dropped_buffer_is_not_reused_under_its_reader() -> Result<()> {
    on_both_paths(|rig| {
        let (consume, mut copies) = (rig.slow_copy.on(&rig.gpu.lane()?)?, Vec::new());
        for value in 0..20 {
            let (source, mut copy) = (rig.gpu.upload(vec![value; SMALL])?, rig.gpu.buffer(SMALL)?);
            consume.launch(SMALL, (&source, &mut copy))?;
            drop(source);
            rig.gpu.buffer(SMALL)?.fill(-1)?;
            copies.push(copy);
        }
        copies
            .iter()
            .zip(0..)
            .try_for_each(|(copy, value)| copy.to_vec().map(|copy| assert_all(&copy, value)))
    })
}

#[test]
fn one_kernel_is_launched_from_several_threads() -> Result<()> {
    let rig = Rig::new()?;
    let work = |amount: i32| {
        let add = if amount % 2 == 0 { rig.add.clone() } else { rig.add.on(&rig.gpu.lane()?)? };
        let mut buffer = rig.gpu.buffer(SMALL)?;
        (0..200).try_for_each(|_| add.launch(SMALL, (&mut buffer, amount)).map(drop))?;
        buffer.to_vec().map(|sums| assert_all(&sums, 200 * amount))
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (1..=8).map(|amount| scope.spawn(move || work(amount))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn threads_that_read_a_new_buffer_at_once_all_see_zeros() -> Result<()> {
    on_both_paths(|rig| {
        for _ in 0..10 {
            rig.gpu.buffer(4 * SMALL)?.fill(-1)?.wait()?;
            let buffer = &rig.gpu.buffer::<i32>(4 * SMALL)?;
            thread::scope(|scope| {
                for start in 0..4 {
                    scope.spawn(move || {
                        assert_all(&buffer.slice(start * SMALL..).unwrap().to_vec().unwrap(), 0)
                    });
                }
            });
        }
        Ok(())
    })
}

#[test]
fn sixteen_contexts_run_at_once_on_sixteen_threads() -> Result<()> {
    let work = |value: i32| {
        let rig = if value % 2 == 0 { Rig::new() } else { Rig::discrete() }?;
        let mut buffer = rig.gpu.upload(vec![value; LARGE])?;
        rig.add.launch(LARGE, (&mut buffer, 1))?;
        buffer.to_vec().map(|sums| assert_all(&sums, value + 1))
    };
    let threads: Vec<_> = (0..16).map(|value| thread::spawn(move || work(value))).collect();
    threads.into_iter().try_for_each(|thread| thread.join().unwrap())
}

#[test]
fn parts_run_on_their_own_lanes_and_the_whole_waits_for_them() -> Result<()> {
    unless_known_to_lack_it(on_both_paths(|rig| {
        let len = rig.gpu.device().alignment() / 4;
        let mut buffer = rig.gpu.buffer(3 * len)?;
        buffer.slice_mut(..len)?.fill(10)?;
        let lanes = [rig.gpu.lane()?, rig.gpu.lane()?, rig.gpu.lane()?];
        for ((part, lane), amount) in buffer.chunks_mut(len)?.iter_mut().zip(&lanes).zip(1..) {
            rig.add.on(lane)?.launch(len, (part, amount))?;
        }
        assert_eq!(buffer.to_vec()?, [11, 2, 3].map(|value| vec![value; len]).concat());
        Ok(())
    }))
}

#[test]
fn a_part_does_not_wait_for_its_neighbour() -> Result<()> {
    unless_known_to_lack_it(on_both_paths(|rig| {
        let (len, (gate, opened)) = (rig.gpu.device().alignment() / 4, rig.gpu.gate());
        let mut buffer = rig.gpu.buffer(2 * len)?;
        let (mut left, mut right) = buffer.split_at_mut(len)?;
        left.hold_until(&opened)?;
        left.fill(1)?;
        right.fill(2)?;
        assert_all(&right.to_vec()?, 2);
        gate.open();
        assert_all(&buffer.slice(..len)?.to_vec()?, 1);
        Ok(())
    }))
}

#[test]
fn a_long_chain_behind_a_gate_runs_in_order() -> Result<()> {
    let rig = Rig::new()?;
    let (mut buffer, (gate, opened)) = (rig.gpu.buffer(SMALL)?, rig.gpu.gate());
    for _ in 0..1500 {
        buffer.hold_until(&opened)?;
        rig.add.launch(SMALL, (&mut buffer, 1))?;
    }
    gate.open();
    buffer.to_vec().map(|sums| assert_all(&sums, 1500))
}

/// PoCL 4 and 5 abort if launches of one program's kernel overlap and their grids differ.
#[test]
fn one_kernel_runs_on_two_lanes_with_ever_wider_grids() -> Result<()> {
    let rig = Rig::new()?;
    let kernels = [rig.slow_copy.on(&rig.gpu.lane()?)?, rig.slow_copy.on(&rig.gpu.lane()?)?];
    let (source, mut copies) =
        (rig.gpu.upload(ramp(SMALL))?, [rig.gpu.buffer(SMALL)?, rig.gpu.buffer(SMALL)?]);
    for items in 1..=SMALL {
        kernels[items % 2]
            .launch(clinch::Grid::new(items).with_local([1]), (&source, &mut copies[items % 2]))?;
    }
    copies[0].to_vec().map(|copy| assert_eq!(copy, ramp(SMALL)))
}

/// PoCL 7 corrupted its heap here.
#[test]
fn parts_and_their_buffer_are_dropped_under_their_commands() -> Result<()> {
    unless_known_to_lack_it((|| {
        let rig = Rig::with(Context::builder().pool_limit(0))?;
        let len = rig.gpu.device().alignment() / 4;
        for round in 0..500 {
            let mut buffer = rig.gpu.buffer((2 + round % 30) * len - 1)?;
            for mut part in buffer.chunks_mut(len)?.into_iter().skip(1) {
                rig.add.launch(1, (&mut part, 1))?;
            }
            rig.add.launch(1, (&mut buffer.slice_mut(len..=len)?, 1))?;
            let download = buffer.slice(len - 1..=len)?.download()?;
            drop(buffer);
            if round % 5 == 0 {
                assert_eq!(download.wait()?, [0, 2]);
            }
        }
        rig.gpu.finish().map(|()| assert_eq!(rig.gpu.counters().device_bytes, 0))
    })())
}
