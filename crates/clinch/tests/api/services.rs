//! What a long-running program needs: awaiting room, getting refused data back, and timing one launch.

use crate::rig::*;
use clinch::{Context, Error, Result};
use std::{
    pin::pin,
    sync::Arc,
    task::{self, Waker},
    time::Duration,
};

#[tokio::test]
async fn tasks_that_await_room_keep_to_the_limits() -> Result<()> {
    let limits = Context::builder().max_commands_in_flight(3).max_bytes_in_flight(8 * SMALL);
    let rig = Arc::new(Rig::with(limits.share_host_memory(false))?);
    let request = |(value, rig): (i32, Arc<Rig>)| async move {
        let within_limits = || {
            let counters = rig.gpu.counters();
            assert!(
                counters.commands_in_flight <= 3 && counters.bytes_in_flight <= 8 * SMALL as u64,
                "{counters:?}"
            );
        };
        let (mut from, mut to) =
            (rig.gpu.upload_when_ready(vec![value; SMALL]).await?, rig.gpu.buffer(SMALL)?);
        within_limits();
        rig.slow_copy.launch_when_ready(SMALL, (&from, &mut to)).await?;
        within_limits();
        from.write_when_ready(vec![-value; SMALL]).await?;
        let (copied, written) =
            (to.download_when_ready().await?, from.download_into_when_ready(vec![0; SMALL]).await?);
        within_limits();
        assert_all(&copied.await?, value);
        written.await.map(|written| assert_all(&written, -value))
    };
    let tasks: Vec<_> = (1..20).zip(std::iter::repeat(rig)).map(request).map(tokio::spawn).collect();
    for task in tasks {
        task.await.unwrap()?;
    }
    Ok(())
}

#[test]
fn awaiting_room_does_not_block_and_does_nothing_until_it_ends() -> Result<()> {
    let rig = Rig::with(Context::builder().max_commands_in_flight(1))?;
    let (mut held, mut other) = (rig.gpu.buffer::<i32>(1)?, rig.gpu.buffer(SMALL)?);
    let (go, wait) = std::sync::mpsc::channel::<()>();
    held.hold_until(&rig.gpu.host_step(move || wait.recv()))?;
    {
        let launch = pin!(rig.set.launch_when_ready(SMALL, (&mut other, 1)));
        assert!(launch.poll(&mut task::Context::from_waker(Waker::noop())).is_pending());
    }
    drop(go);
    other.to_vec().map(|values| assert_all(&values, 0))
}

#[test]
fn a_refused_upload_gives_its_memory_back() -> Result<()> {
    for share_host_memory in [false, true] {
        let limits = Context::builder().memory_limit(8 << 20).max_commands_in_flight(1);
        let gpu = limits.share_host_memory(share_host_memory).open()?;
        let (filler, data) = (gpu.buffer::<i32>(LARGE)?, ramp(LARGE));
        let address = data.as_ptr();
        let full = gpu.upload_or_give_back(data).unwrap_err();
        assert!(matches!(full.error, Error::DeviceFull { .. }), "{full}");
        drop(filler);

        // These are refused later, when the memory has already been handed to the command.
        let (mut held, (gate, opened)) = (gpu.buffer::<i32>(1)?, gpu.gate());
        held.hold_until(&opened)?;
        let [large, small] = [full.data, ramp(SMALL)].map(|data| gpu.upload_or_give_back(data).unwrap_err());
        assert!(matches!([&large.error, &small.error], [Error::WouldDeadlock, Error::WouldDeadlock]));
        assert!(large.data.as_ptr() == address && small.data == ramp(SMALL));
        gate.open();
        assert!(gpu.upload_or_give_back(large.data).unwrap().to_vec()? == ramp(LARGE));
    }
    Ok(())
}

#[test]
fn a_launch_has_a_device_time_of_its_own() -> Result<()> {
    let rig = Rig::with(Context::builder().profiling(true))?;
    let (from, mut to, (gate, opened)) =
        (rig.gpu.upload(ramp(SMALL))?, rig.gpu.buffer(SMALL)?, rig.gpu.gate());
    let at_once = rig.set.launch(SMALL, (&mut to, 1))?;
    to.hold_until(&opened)?;
    let held = rig.add.launch(SMALL, (&mut to, 1))?;
    let on_a_copy = rig.slow_copy.launch(SMALL - 1, (&from, &mut to.slice_mut(1..)?))?;
    gate.open();
    rig.gpu.finish()?;
    let timings = rig.gpu.take_timings();
    for (name, launch) in [("set", at_once), ("add", held), ("slow_copy", on_a_copy)] {
        let recorded = timings.iter().find(|timing| timing.name == name).unwrap().duration;
        assert_eq!(pollster::block_on(launch.device_time())?, recorded, "{name}");
    }
    assert_eq!(rig.set.launch(0, (&mut to, 1))?.device_time().wait()?, Duration::ZERO);
    assert_error!(
        Context::new()?.buffer(1)?.fill(1)?.device_time().wait(),
        Error::Invalid { .. },
        "profiling"
    );
    Ok(())
}
