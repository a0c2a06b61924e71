//! Anything can be dropped or forgotten at any time. The tests named `forgotten_*` leak on purpose.

use crate::rig::*;
use clinch::{Error, HostSource, HostTarget, Result};
use std::{mem, panic, sync::Arc};

/// Spoils its elements when it is dropped, and lets a test see whether it has been.
struct Watched {
    elements: Vec<i32>,
    _alive: Arc<()>,
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.elements.fill(-99);
        std::hint::black_box(&self.elements);
    }
}

// SAFETY: the vector is the only way to its elements.
unsafe impl HostSource for Watched {
    type Item = i32;

    fn as_slice(&self) -> &[i32] {
        &self.elements
    }
}

// SAFETY: as above.
unsafe impl HostTarget for Watched {
    fn as_mut_slice(&mut self) -> &mut [i32] {
        &mut self.elements
    }
}

#[test]
fn the_source_is_dropped_right_after_an_upload() -> Result<()> {
    on_both_paths(|rig| {
        for len in [SMALL, LARGE] {
            let (source, alive) = (Arc::new(ramp(len)), Arc::new(()));
            let shared = rig.gpu.upload(source.clone())?;
            drop(source);
            let owned = rig.gpu.upload(Watched { elements: ramp(len), _alive: alive.clone() })?;
            assert!(shared.to_vec()? == ramp(len) && owned.to_vec()? == ramp(len));
            rig.gpu.finish()?;
            assert_eq!(Arc::strong_count(&alive), 1);
        }
        Ok(())
    })
}

#[test]
fn everything_is_dropped_after_a_launch_with_nothing_read_back() -> Result<()> {
    for rig in [Rig::new()?, Rig::discrete()?] {
        let alive = Arc::new(());
        let mut buffer = rig.gpu.upload(Watched { elements: ramp(LARGE), _alive: alive.clone() })?;
        let launched = rig.add.launch(LARGE, (&mut buffer, 1))?;
        drop((rig, buffer));
        assert!(launched.is_done(), "the last handle drains the context");
        assert_eq!(Arc::strong_count(&alive), 1);
        launched.wait()?;
    }
    Ok(())
}

/// blaze-rs frees the destination here, and ocl hangs its queue. Behind the gate, a drop that blocked would hang.
#[test]
fn a_dropped_future_neither_blocks_nor_frees_its_destination() -> Result<()> {
    on_both_paths(|rig| {
        let (alive, (gate, opened)) = (Arc::new(()), rig.gpu.gate());
        let mut buffer = rig.gpu.upload(ramp(LARGE))?;
        buffer.hold_until(&opened)?;
        drop(buffer.download_into(Watched { elements: vec![0; LARGE], _alive: alive.clone() })?);
        assert_eq!(Arc::strong_count(&alive), 2);
        gate.open();
        buffer.fill(4)?;
        assert_all(&buffer.to_vec()?, 4);
        rig.gpu.finish().map(|()| assert_eq!(Arc::strong_count(&alive), 1))
    })
}

#[test]
fn forgotten_futures_hold_nothing_up() -> Result<()> {
    on_both_paths(|rig| {
        let mut buffer = rig.gpu.buffer(LARGE)?;
        mem::forget(buffer.write(vec![1; LARGE])?);
        mem::forget(rig.add.launch(LARGE, (&mut buffer, 1))?);
        mem::forget(buffer.download()?);
        rig.add.launch(LARGE, (&mut buffer, 1))?;
        buffer.to_vec().map(|sums| assert_all(&sums, 3))
    })
}

#[test]
fn forgotten_guards_leave_their_buffer_giving_errors() -> Result<()> {
    on_both_paths(|rig| {
        let (mut written, mut read) = (rig.gpu.upload(ramp(SMALL))?, rig.gpu.upload(ramp(SMALL))?);
        mem::forget(written.map_mut()?);
        mem::forget(read.map()?);
        assert_error!(written.download(), Error::StillMapped, "forgotten");
        assert_error!(rig.add.launch(SMALL, (&mut written, 1)), Error::StillMapped);
        assert_error!(read.fill(0), Error::StillMapped);
        drop((written, read));
        rig.gpu.buffer(SMALL)?.to_vec().map(|reused| assert_all(&reused, 0))
    })
}

#[test]
fn forgotten_parts_are_still_waited_for() -> Result<()> {
    unless_known_to_lack_it(on_both_paths(|rig| {
        let len = rig.gpu.device().alignment() / 4;
        let (source, mut buffer) = (rig.gpu.upload(vec![5; len])?, rig.gpu.buffer(2 * len)?);
        let mut parts = buffer.chunks_mut(len)?;
        rig.slow_copy.on(&rig.gpu.lane()?)?.launch(len, (&source, &mut parts[1]))?;
        mem::forget(parts);
        assert_eq!(buffer.to_vec()?, [vec![0; len], vec![5; len]].concat());
        Ok(())
    }))
}

/// blaze-rs's async scope can be forgotten. This one is a closure, and waits however that ends.
#[test]
fn a_scope_waits_even_when_it_panics() -> Result<()> {
    on_both_paths(|rig| {
        let (mut buffer, mut output) = (rig.gpu.buffer(LARGE)?, vec![0; LARGE]);
        let input = vec![6; LARGE];
        let unwound = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            rig.gpu.scope(|scope| -> Result<()> {
                scope.write(&mut buffer, &input)?;
                scope.read(&buffer, &mut output)?;
                panic::resume_unwind(Box::new(()))
            })
        }));
        assert!(unwound.is_err());
        assert_all(&output, 6);
        Ok(())
    })
}

#[test]
fn pinned_memory_and_futures_outlive_their_context() -> Result<()> {
    let rig = Rig::discrete()?;
    let (mut pinned, download) = (rig.gpu.pinned(SMALL)?, rig.gpu.upload(ramp(LARGE))?.download()?);
    drop(rig);
    pinned.fill(3);
    assert_all(&Rig::discrete()?.gpu.upload(pinned)?.to_vec()?, 3);
    assert!(download.then(|values| values == ramp(LARGE)).wait()?);
    Ok(())
}

#[test]
fn closing_gives_a_future_that_drains_the_context() -> Result<()> {
    let (gpu, alive) = (clinch::Context::builder().share_host_memory(false).open()?, Arc::new(()));
    gpu.upload(Watched { elements: ramp(LARGE), _alive: alive.clone() })?;
    pollster::block_on(gpu.close()).map(|()| assert_eq!(Arc::strong_count(&alive), 1))
}
