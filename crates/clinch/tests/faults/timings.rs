//! Device times, when the driver is slow to give them.

use crate::{
    spy::{Fault, spy},
    trial::Bench,
};
use clinch::{Context, Device};
use std::thread;

#[test]
fn the_commands_that_led_to_a_result_have_their_timings_when_it_arrives() {
    let work = |device: &Device| {
        let gpu = Context::builder().device(device).profiling(true).open()?;
        let mut buffer = gpu.buffer::<i32>(4)?;
        spy().delays_times = true;
        buffer.fill(1)?;
        // The lane's own thread notices that the fill has ended, and asks.
        while spy().delays_times {
            thread::yield_now();
        }
        buffer.to_vec()?;
        Ok::<Vec<_>, clinch::Error>(gpu.take_timings().into_iter().map(|timing| timing.name).collect())
    };
    assert_eq!(Bench::take().run("slow timings", Fault::None, work).unwrap(), ["fill", "download"]);
}
