//! The ways to wait, and steps on the host.

use crate::rig::*;
use clinch::{Context, Error, Pending, Result, first_done};
use std::{sync::mpsc, thread, time::Duration};

#[test]
fn handles_and_futures_cross_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Context, clinch::Buffer<u8>, clinch::Mirror<u8>, clinch::Image<u8, 2>, clinch::Pinned<u8>)>(
    );
    shareable::<(clinch::Program, clinch::Kernel<(u8,)>, clinch::Lane, clinch::Gate, clinch::Sampler, Error)>(
    );
    shareable::<(Pending<Vec<u8>>, clinch::FirstDone)>();
    let download = Context::new().unwrap().upload(ramp(SMALL)).unwrap().download().unwrap();
    assert_eq!(thread::spawn(|| pollster::block_on(download)).join().unwrap().unwrap(), ramp(SMALL));
}

/// blaze-rs waits for the command after all. Behind the gate, that would hang.
#[test]
fn a_timeout_returns_while_the_command_goes_on() -> Result<()> {
    on_both_paths(|rig| {
        let (mut buffer, (gate, opened)) = (rig.gpu.upload(ramp(LARGE))?, rig.gpu.gate());
        buffer.hold_until(&opened)?;
        let (kept, dropped) = (buffer.download()?, buffer.download()?);
        assert!(!kept.wait_timeout(Duration::from_millis(20)) && !dropped.wait_timeout(Duration::ZERO));
        drop(dropped);
        gate.open();
        assert!(kept.wait_timeout(Duration::MAX));
        kept.wait().map(|values| assert!(values == ramp(LARGE)))
    })
}

#[test]
fn polling_makes_progress_and_is_safe_to_act_on() -> Result<()> {
    on_both_paths(|rig| {
        let (source, mut copy) = (rig.gpu.upload(vec![8; SMALL])?, rig.gpu.buffer(SMALL)?);
        let launched = rig.slow_copy.launch(SMALL, (&source, &mut copy))?;
        while !launched.is_done() {
            thread::yield_now();
        }
        let download = copy.download()?;
        while !download.is_done() {
            thread::yield_now();
        }
        download.wait().map(|values| assert_all(&values, 8))
    })
}

#[test]
fn work_runs_and_is_retired_without_anybody_asking() -> Result<()> {
    let rig = Rig::new()?;
    let mut buffer = rig.gpu.buffer(SMALL)?;
    (0..10).try_for_each(|_| rig.add.launch(SMALL, (&mut buffer, 1)).map(drop))?;
    while rig.gpu.counters().commands_in_flight > 0 {
        thread::sleep(Duration::from_millis(1));
    }
    buffer.to_vec().map(|sums| assert_all(&sums, 10))
}

#[test]
fn the_first_of_several_is_the_one_that_can_finish() -> Result<()> {
    let (here, there) = (Rig::new()?, Rig::discrete()?);
    let (mut held, (gate, opened)) = (here.gpu.upload(vec![1; SMALL])?, here.gpu.gate());
    held.hold_until(&opened)?;
    let mut running = vec![held.download()?, there.gpu.upload(vec![2; LARGE])?.download()?];
    assert_eq!(pollster::block_on(first_done(&running)), Some(1));
    assert_all(&running.remove(1).wait()?, 2);
    gate.open();
    assert_eq!(first_done(&running).wait(), Some(0));
    running.clear();
    assert_eq!(first_done(&running).wait(), None);
    Ok(())
}

#[test]
fn host_steps_sit_between_commands_without_holding_the_caller() -> Result<()> {
    on_both_paths(|rig| {
        let (send, receive) = mpsc::channel();
        let mut buffer = rig.gpu.buffer(LARGE)?;
        buffer.write_when(rig.gpu.host_step(move || vec![receive.recv().unwrap(); LARGE]))?;
        rig.add.launch(LARGE, (&mut buffer, 1))?;
        let sum = buffer.download()?.then(|values| values.into_iter().sum::<i32>());
        let finished = rig.gpu.finish_async();
        send.send(2).unwrap();
        pollster::block_on(finished)?;
        assert!(sum.is_done());
        sum.wait().map(|sum| assert_eq!(sum, 3 * LARGE as i32))
    })
}

#[test]
fn a_failure_reaches_what_depends_on_it_and_nothing_else() -> Result<()> {
    on_both_paths(|rig| {
        let (mut source, mut copy, (gate, opened)) =
            (rig.gpu.buffer(SMALL)?, rig.gpu.buffer(SMALL)?, rig.gpu.gate());
        source.hold_until(&opened)?;
        rig.slow_copy.launch(SMALL, (&source, &mut copy))?;
        let (download, unrelated) = (copy.download()?, rig.gpu.upload(vec![1; SMALL])?);
        gate.fail("the camera is unplugged");
        assert_error!(download.wait(), Error::DependencyFailed { .. }, "the camera is unplugged");
        assert_error!(rig.add.launch(SMALL, (&mut copy, 1)), Error::DependencyFailed { .. }, "unplugged");
        assert_all(&unrelated.to_vec()?, 1);
        copy.fill(5)?;
        copy.to_vec().map(|overwritten| assert_all(&overwritten, 5))
    })
}

#[test]
fn finish_reports_each_failure_that_nothing_else_has() -> Result<()> {
    let gpu = Context::new()?;
    drop(gpu.gate());
    gpu.host_step(|| std::panic::resume_unwind(Box::new("out of ideas")));
    assert_error!(gpu.finish(), Error::Host { .. }, "gate was dropped");
    assert_error!(gpu.finish(), Error::Host { .. }, "out of ideas");
    gpu.buffer(2)?.write_when(gpu.host_step(|| vec![1_u8]))?;
    assert_error!(gpu.finish(), Error::LengthMismatch { from: 1, to: 2, .. });
    gpu.finish()
}
