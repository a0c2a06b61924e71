//! A mirror moves only what changed.

use crate::rig::*;
use clinch::{Error, Result};

/// The bytes that crossed the bus while `work` ran.
fn moved(rig: &Rig, work: impl FnOnce() -> Result<()>) -> Result<u64> {
    let total =
        || rig.gpu.finish().map(|()| rig.gpu.counters()).map(|now| now.bytes_uploaded + now.bytes_downloaded);
    let before = total()?;
    work()?;
    Ok(total()? - before)
}

#[test]
fn a_mirror_of_256_mib_moves_only_what_changed() -> Result<()> {
    const LEN: usize = (256 << 20) / 4;
    const RUN: usize = LEN / 100;
    for (rig, may_share) in [(Rig::new as fn() -> _, true), (Rig::discrete, false)] {
        let rig = rig()?;
        let run_bytes = if may_share && rig.gpu.device().shares_host_memory() { 0 } else { 4 * RUN as u64 };
        let (mut mirror, mut first) = (rig.gpu.mirror(vec![0; LEN])?, rig.gpu.buffer(SMALL)?);
        let mut read =
            |mirror: &clinch::Mirror<i32>| rig.slow_copy.launch(SMALL, (mirror, &mut first)).map(drop);
        assert_eq!(moved(&rig, || read(&mirror))?, if run_bytes == 0 { 0 } else { 256 << 20 });

        assert_eq!(moved(&rig, || read(&mirror).and(mirror.read(..).map(drop)))?, 0, "unchanged");
        let edit = || mirror.edit(..RUN).map(|mut run| run.fill(1)).and_then(|()| read(&mirror));
        assert_eq!(moved(&rig, edit)?, run_bytes, "edited");
        assert_eq!(
            moved(&rig, || mirror.resize(LEN + RUN, 2).and_then(|()| read(&mirror)))?,
            run_bytes,
            "appended"
        );
        assert_eq!(
            moved(&rig, || rig.add.launch(SMALL, (&mut mirror, 10)).map(drop))?,
            0,
            "written by a kernel"
        );
        let edit = || mirror.edit(RUN..2 * RUN).map(|mut run| run.fill(3)).and_then(|()| read(&mirror));
        assert_eq!(moved(&rig, edit)?, 2 * run_bytes, "edited after a kernel");

        rig.add.launch(SMALL, (&mut mirror, 10))?;
        for (index, value) in [(0, 21), (RUN - 1, 1), (RUN, 3), (LEN - 1, 0), (LEN, 2), (LEN + RUN - 1, 2)] {
            assert_eq!(*mirror.read(index..=index)?, [value], "at {index}");
        }
    }
    Ok(())
}

/// Growing ocl's `RwVec` under a transfer crashes.
#[test]
fn a_mirror_grows_and_shrinks_under_its_commands() -> Result<()> {
    on_both_paths(|rig| {
        let (mut mirror, mut expected) = (rig.gpu.mirror(Vec::new())?, Vec::new());
        for (step, len) in (1..).zip([SMALL, LARGE, 32, 2 * LARGE, SMALL]) {
            mirror.resize(len - 1, step)?;
            mirror.push(-step)?;
            rig.add.launch(len, (&mut mirror, 100))?;
            drop(mirror.read_async(len / 2..));
            expected.resize(len - 1, step);
            expected.push(-step);
            expected.iter_mut().for_each(|value| *value += 100);
        }
        pollster::block_on(mirror.edit_async(..1))?[0] -= 1;
        expected[0] -= 1;
        assert_eq!(mirror.to_vec()?, expected);
        assert_error!(mirror.read(..=SMALL), Error::OutOfBounds { .. });
        Ok(())
    })
}

#[test]
fn a_mirror_is_dropped_under_its_commands() -> Result<()> {
    on_both_paths(|rig| {
        let (mut mirror, mut copy) = (rig.gpu.mirror(vec![4; LARGE])?, rig.gpu.buffer(SMALL)?);
        mirror.push(4)?;
        rig.slow_copy.launch(SMALL, (&mirror, &mut copy))?;
        drop(mirror);
        copy.to_vec().map(|values| assert_all(&values, 4))
    })
}

/// Intel's CPU runtime refused to unmap these.
#[test]
fn reads_that_start_together_may_differ_in_length() -> Result<()> {
    on_both_paths(|rig| {
        let mirror = rig.gpu.mirror(ramp(SMALL))?;
        for ends in [[SMALL, 18, 2], [2, 18, SMALL], [18, 2, 18]] {
            let guards = (mirror.read(..ends[0])?, mirror.read(..ends[1])?, mirror.read(1..ends[2])?);
            assert_eq!((&*guards.1, &*guards.2), (&ramp(ends[1])[..], &ramp(ends[2])[1..]));
            drop((mirror.read(..)?, mirror.read(..18)?, mirror.read(..2)?));
        }
        Ok(())
    })
}
