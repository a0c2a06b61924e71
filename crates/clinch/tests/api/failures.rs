//! Failures on the host: what they reach, and how memory becomes good again.

use crate::rig::*;
use clinch::{Context, Error, HostSource, Mirror, Result};
use std::{
    panic,
    pin::pin,
    sync::Arc,
    task::{self, Wake, Waker},
};

#[test]
fn a_failed_hold_fails_commands_that_overwrite_everything() -> Result<()> {
    on_both_paths(|rig| {
        let (mut buffer, (gate, opened)) = (rig.gpu.buffer(SMALL)?, rig.gpu.gate());
        buffer.hold_until(&opened)?;
        let (filled, launched) = (buffer.fill(9)?, rig.set.launch(SMALL, (&mut buffer, 8))?);
        let written = buffer.write(ramp(SMALL))?;
        drop(gate);
        assert_error!(buffer.fill(7), Error::DependencyFailed { .. }, "gate was dropped");
        for result in [filled.wait(), launched.wait(), written.wait().map(drop)] {
            assert_error!(result, Error::DependencyFailed { .. }, "gate was dropped");
        }
        buffer.fill(6)?;
        buffer.to_vec().map(|values| assert_all(&values, 6))
    })
}

#[test]
fn a_failed_hold_that_the_program_knows_of_does_not_fail_what_is_still_to_come() -> Result<()> {
    on_both_paths(|rig| {
        let (mut buffer, [earlier, failing, retry]) =
            (rig.gpu.buffer(SMALL)?, [(); 3].map(|()| rig.gpu.gate()));
        buffer.hold_until(&earlier.1)?;
        buffer.hold_until(&failing.1)?;
        failing.0.fail("no input");
        assert_error!(failing.1.wait(), Error::Host { .. }, "no input");
        buffer.hold_until(&retry.1)?;
        buffer.fill(6)?;
        [retry.0, earlier.0].into_iter().for_each(|gate| gate.open());
        buffer.to_vec().map(|values| assert_all(&values, 6))
    })
}

#[test]
fn the_failure_of_any_of_many_holds_reaches_a_command_that_overwrites_everything() -> Result<()> {
    let gpu = Context::new()?;
    for failing in [0, 40, 99] {
        let (mut buffer, gates) = (gpu.buffer(SMALL)?, [(); 100].map(|()| gpu.gate()));
        gates
            .iter()
            .try_for_each(|(_, opened)| buffer.hold_until(opened).and_then(|()| buffer.fill(1).map(drop)))?;
        let last = buffer.fill(2)?;
        for (index, (gate, _)) in gates.into_iter().enumerate() {
            if index == failing { gate.fail("no input") } else { gate.open() }
        }
        assert_error!(last.wait(), Error::DependencyFailed { .. }, "no input");
    }
    Ok(())
}

#[test]
fn a_fill_with_any_pattern_makes_a_failed_buffer_good() -> Result<()> {
    let gpu = Context::new()?;
    let (mut buffer, (gate, opened)) = (gpu.buffer(100_000)?, gpu.gate());
    buffer.hold_until(&opened)?;
    drop(gate);
    assert_error!(buffer.to_vec(), Error::DependencyFailed { .. });
    buffer.fill([1_u8, 2, 3])?;
    buffer.to_vec().map(|values| assert!(values == vec![[1, 2, 3]; 100_000]))
}

/// A mirror with spare capacity, whose last launch and whose download fail after `meanwhile`.
fn failed_mirror(rig: &Rig, meanwhile: impl FnOnce(&mut Mirror<i32>) -> Result<()>) -> Result<Mirror<i32>> {
    let (mut mirror, mut source) = (rig.gpu.mirror(vec![1; SMALL])?, rig.gpu.buffer(SMALL)?);
    mirror.reserve(SMALL)?;
    let (gate, opened) = rig.gpu.gate();
    source.hold_until(&opened)?;
    rig.slow_copy.launch(SMALL, (&source, &mut mirror))?;
    drop(mirror.read_async(..));
    meanwhile(&mut mirror)?;
    gate.fail("no input");
    assert_error!(rig.gpu.finish(), Error::Host { .. }, "no input");
    Ok(mirror)
}

#[test]
fn a_mirror_is_good_again_once_it_is_overwritten() -> Result<()> {
    on_both_paths(|rig| {
        let overwrite = |mirror: &mut Mirror<i32>| rig.set.launch(SMALL, (mirror, 2)).map(drop);
        assert_all(&failed_mirror(rig, overwrite)?.to_vec()?, 2);

        let mut mirror = failed_mirror(rig, |_| Ok(()))?;
        for _ in 0..2 {
            assert_error!(mirror.to_vec(), Error::DependencyFailed { .. }, "no input");
        }
        overwrite(&mut mirror)?;
        assert_all(&mirror.to_vec()?, 2);

        for len in [SMALL, LARGE] {
            let mut mirror = failed_mirror(rig, |_| Ok(()))?;
            mirror.clear();
            mirror.extend(vec![3; len])?;
            rig.add.launch(len, (&mut mirror, 1))?;
            assert_all(&mirror.to_vec()?, 4);
        }
        Ok(())
    })
}

/// Panics when it is dropped, with another of its kind as the panic's value, this many times over.
struct Bomb(u8);

impl Drop for Bomb {
    fn drop(&mut self) {
        if self.0 > 0 {
            panic::resume_unwind(Box::new(Bomb(self.0 - 1)));
        }
    }
}

// SAFETY: the slice is static and never changes.
unsafe impl HostSource for Bomb {
    type Item = i32;

    fn as_slice(&self) -> &[i32] {
        &[1; SMALL]
    }
}

struct PanickingWaker;

impl Wake for PanickingWaker {
    fn wake(self: Arc<Self>) {
        drop(Bomb(2));
    }
}

#[test]
fn a_panic_whose_value_panics_too_unwinds_no_further() -> Result<()> {
    let gpu = Context::builder().max_commands_in_flight(3).open()?;
    let (source, mut held) = (gpu.upload(ramp(LARGE))?, gpu.buffer::<i32>(SMALL)?);
    gpu.finish()?;
    let (gate, opened) = gpu.gate();
    held.hold_until(&opened)?;
    held.write(Bomb(2))?;
    let step = gpu.host_step(|| drop(Bomb(2)));
    assert_error!(step.wait(), Error::Host { .. }, "panicked");

    // Submitting a held transfer wakes whoever waits for room, on the submitting thread.
    let (waker, mut found) = (Waker::from(Arc::new(PanickingWaker)), vec![0; LARGE]);
    let mut room = pin!(gpu.ready_for(usize::MAX));
    let _ = room.as_mut().poll(&mut task::Context::from_waker(&waker));
    gpu.scope(|scope| scope.read(&source, &mut found))?;
    assert!(found == ramp(LARGE));
    gate.open();
    held.to_vec().map(|values| assert_all(&values, 1))
}

#[test]
fn debug_shows_the_message() -> Result<()> {
    let error = Context::new()?.build("kernel void k() {\n  nonsense;\n}").unwrap_err();
    for error in [error, Error::NoDevice] {
        assert_eq!(format!("{error:?}"), error.to_string());
    }
    Ok(())
}

/// This stops compiling if anything else can be converted into an `Error`, and so would the programs of users.
#[test]
fn a_closure_needs_no_annotation_of_its_error() -> Result<()> {
    let gpu = Context::new()?;
    let round_trip = std::thread::spawn(move || {
        let values = gpu.upload(ramp(3))?.to_vec()?;
        Ok(values)
    });
    assert_eq!(round_trip.join().unwrap()?, ramp(3));
    Ok(())
}
