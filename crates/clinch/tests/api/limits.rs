//! Work in flight and pools are bounded.

use crate::rig::*;
use clinch::{Attempt, Context, Error, Result};
use std::{
    pin::pin,
    task::{self, Waker},
};

#[test]
fn a_plain_call_waits_at_the_limit() -> Result<()> {
    let limits = Context::builder().max_commands_in_flight(3).max_bytes_in_flight(2 * 4 * SMALL);
    let rig = Rig::with(limits.share_host_memory(false))?;
    let mut copy = rig.gpu.buffer(SMALL)?;
    for value in 0..30 {
        rig.slow_copy.launch(SMALL, (&rig.gpu.upload(vec![value; SMALL])?, &mut copy))?;
        let counters = rig.gpu.counters();
        assert!(
            counters.commands_in_flight <= 3 && counters.bytes_in_flight <= 8 * SMALL as u64,
            "{counters:?}"
        );
    }
    assert_all(&copy.to_vec()?, 29);
    // Larger than the limit, and admitted alone.
    rig.gpu.upload(vec![1; LARGE])?.to_vec().map(|values| assert_all(&values, 1))
}

#[test]
fn at_the_limit_behind_a_gate_nothing_waits() -> Result<()> {
    let rig = Rig::with(Context::builder().max_commands_in_flight(2))?;
    let (mut buffer, (gate, opened)) = (rig.gpu.buffer(SMALL)?, rig.gpu.gate());
    buffer.hold_until(&opened)?;
    assert!(matches!(rig.set.try_launch(SMALL, (&mut buffer, 1))?, Attempt::Accepted(_)));
    assert!(matches!(rig.set.try_launch(SMALL, (&mut buffer, 2))?, Attempt::Full(())));
    assert!(matches!(buffer.try_download()?, Attempt::Full(())));
    assert!(matches!(rig.gpu.try_upload(ramp(3))?, Attempt::Full(data) if data == ramp(3)));
    assert_error!(buffer.fill(3), Error::WouldDeadlock, "open the gate");
    assert_error!(pollster::block_on(rig.gpu.ready()), Error::WouldDeadlock);
    gate.open();
    pollster::block_on(rig.gpu.ready())?;
    buffer.to_vec().map(|values| assert_all(&values, 1))
}

#[test]
fn temporaries_on_one_lane_share_one_block() -> Result<()> {
    let rig = Rig::new()?;
    (0..100).try_for_each(|value| rig.set.launch(32, (&mut rig.gpu.buffer(1 << 20)?, value)).map(drop))?;
    let counters = rig.gpu.counters();
    assert_eq!((counters.pool_misses, counters.pool_hits, counters.bytes_filled), (1, 99, 0));
    Ok(())
}

#[test]
fn pools_keep_to_their_cap() -> Result<()> {
    let gpu = Context::builder().pool_limit(1 << 20).open()?;
    for kib in (100..900).step_by(50) {
        gpu.upload(gpu.pinned::<u8>(kib << 10)?)?;
        assert!(gpu.counters().pooled_bytes <= 1 << 20);
    }
    gpu.finish()?;
    assert!((1..=1 << 20).contains(&gpu.counters().pinned_bytes));
    gpu.trim();
    assert_eq!((gpu.counters().device_bytes, gpu.counters().pinned_bytes), (0, 0));
    Ok(())
}

#[test]
fn dropped_map_futures_do_not_pile_up() -> Result<()> {
    let gpu = Context::builder().max_commands_in_flight(8).open()?;
    let (mut buffer, free, (gate, opened)) = (gpu.upload(ramp(SMALL))?, gpu.upload(ramp(SMALL))?, gpu.gate());
    gpu.finish()?;
    buffer.hold_until(&opened)?;
    for _ in 0..200 {
        drop(buffer.map_async());
        let mut polled = pin!(buffer.map_mut_async());
        assert!(polled.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending());
    }
    // The last map that had room brings its unmap.
    assert!(gpu.counters().commands_in_flight <= 9, "{:?}", gpu.counters());
    assert_eq!(*pollster::block_on(free.map_async())?, ramp(SMALL));
    let late = buffer.map_async();
    gate.open();
    pollster::block_on(late).map(|guard| assert_eq!(*guard, ramp(SMALL)))
}

#[test]
fn a_kernel_takes_any_number_of_different_ranges() -> Result<()> {
    unless_known_to_lack_it(on_both_paths(|rig| {
        let (row, rows) = (rig.gpu.device().alignment() / 4, 400);
        let (mut table, (gate, opened)) = (rig.gpu.buffer(row * rows)?, rig.gpu.gate());
        table.hold_until(&opened)?;
        for (index, value) in (0..rows).zip(0..) {
            rig.add.launch(1, (&mut table.slice_mut(index * row..)?, value))?;
        }
        gate.open();
        table.to_vec().map(|table| assert!(table.into_iter().step_by(row).eq(0..rows as i32)))
    }))
}
