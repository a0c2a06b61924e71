//! Calling the library from host steps and from destructors.

use crate::rig::*;
use clinch::{Context, Error, HostSource, Pending, Result};
use std::{
    collections::HashSet,
    sync::{Arc, Barrier, mpsc},
    thread,
    time::Duration,
};

/// Fails instead of hanging.
#[track_caller]
fn soon<T>(pending: Pending<T>) -> Result<T> {
    if !pending.wait_timeout(PATIENCE) {
        eprintln!("{} hangs", thread::current().name().unwrap_or("a test"));
        // Dropping the context would hang as well.
        std::process::abort();
    }
    pending.wait()
}

#[test]
fn a_step_can_follow_the_closing_of_its_context() -> Result<()> {
    for other_handles in 0..2 {
        let gpu = Context::new()?;
        let _others = vec![gpu.clone(); other_handles];
        let download = gpu.upload(ramp(LARGE))?.download()?;
        assert!(soon(gpu.close().then(move |()| download.is_done()))?);
    }
    Ok(())
}

#[test]
fn finish_inside_a_step_waits_for_all_that_does_not_wait_for_the_step() -> Result<()> {
    on_both_paths(|rig| {
        let (gpu, (go, wait)) = (rig.gpu.clone(), mpsc::channel());
        let step = rig.gpu.host_step(move || {
            wait.recv().unwrap();
            let mut buffer = gpu.buffer(LARGE)?;
            buffer.write_when(gpu.host_step(|| vec![1; LARGE]))?;
            let download = buffer.download()?;
            gpu.finish()?;
            assert!(download.is_done());
            gpu.finish_async().wait()?;
            gpu.close().wait()
        });
        let mut behind = rig.gpu.buffer::<i32>(SMALL)?;
        behind.hold_until(&step)?;
        behind.fill(1)?;
        go.send(()).unwrap();
        soon(step)?
    })
}

#[test]
fn steps_that_all_call_finish_do_not_wait_for_each_other() -> Result<()> {
    let (gpu, started) = (Context::new()?, Arc::new(Barrier::new(3)));
    let start = |_| {
        let (handle, started) = (gpu.clone(), started.clone());
        gpu.host_step(move || {
            started.wait();
            handle.finish()
        })
    };
    [0; 3].map(start).into_iter().try_for_each(|step| soon(step)?)
}

/// Uses its context when it is dropped.
struct Busy {
    elements: Vec<i32>,
    gpu: Context,
    done: mpsc::Sender<Result<Vec<i32>>>,
}

impl Drop for Busy {
    fn drop(&mut self) {
        let round_trip = self.gpu.finish().and_then(|()| self.gpu.upload(ramp(LARGE))?.to_vec());
        self.done.send(round_trip).unwrap();
    }
}

// SAFETY: the vector is the only way to its elements.
unsafe impl HostSource for Busy {
    type Item = i32;

    fn as_slice(&self) -> &[i32] {
        &self.elements
    }
}

#[test]
fn an_owners_destructor_may_call_anything() -> Result<()> {
    on_both_paths(|Rig { gpu, .. }| {
        let (done, results) = mpsc::channel();
        let busy = |len| Busy { elements: ramp(len), gpu: gpu.clone(), done: done.clone() };
        for len in [SMALL, LARGE] {
            let (mut buffer, (gate, opened)) = (gpu.buffer(len)?, gpu.gate());
            buffer.hold_until(&opened)?;
            buffer.write(busy(len))?;
            let (late, never) = (busy(len), busy(len));
            buffer.write_when(gpu.host_step(|| late))?;
            let (failing, failed) = gpu.gate();
            let skipped = failed.then(|()| drop(never));
            assert_error!(
                gpu.host_step(|| failing.fail("no")).wait().and(soon(skipped)),
                Error::DependencyFailed { .. }
            );
            gate.open();
            soon(gpu.finish_async())?;
            let results: Vec<_> = results.try_iter().collect();
            assert_eq!(results.len(), 3, "`finish` waits for the destructors");
            // One of them may have been the first to report the gate's failure.
            assert!(results.iter().flatten().filter(|values| **values == ramp(LARGE)).count() >= 2);
        }
        Ok(())
    })
}

#[test]
fn the_limits_hold_inside_a_step() -> Result<()> {
    let bytes = 4 * LARGE as u64;
    let limits = Context::builder().max_commands_in_flight(8).max_bytes_in_flight(2 * bytes as usize);
    let rig = Rig::with(limits.share_host_memory(false))?;
    let step = rig.gpu.clone().host_step(move || {
        let (data, mut copy, mut most) = (Arc::new(ramp(LARGE)), rig.gpu.buffer(SMALL)?, (0, 0));
        for _ in 0..12 {
            let source = rig.gpu.upload(data.clone())?;
            for _ in 0..6 {
                rig.slow_copy.launch(SMALL, (&source, &mut copy))?;
                let now = rig.gpu.counters();
                most = (now.commands_in_flight.max(most.0), now.bytes_in_flight.max(most.1));
            }
        }
        Ok::<_, Error>(most)
    });
    let most = soon(step)??;
    assert!(most.0 <= 8 && most.1 <= 2 * bytes, "{most:?}");
    Ok(())
}

#[test]
fn a_step_gets_room_though_the_work_behind_it_fills_the_limit() -> Result<()> {
    let (gpu, (go, wait)) = (Context::builder().max_commands_in_flight(2).open()?, mpsc::channel());
    let handle = gpu.clone();
    let step = gpu.host_step(move || {
        wait.recv().unwrap();
        let mut own = handle.buffer::<i32>(SMALL)?;
        for value in 0..20 {
            own.fill(value)?;
            assert!(handle.counters().commands_in_flight <= 4);
        }
        own.to_vec()
    });
    let mut behind = gpu.buffer::<i32>(SMALL)?;
    behind.hold_until(&step)?;
    behind.fill(1)?;
    go.send(()).unwrap();
    soon(step)?.map(|own| assert_all(&own, 19))
}

#[test]
fn thousands_of_steps_share_a_few_threads() -> Result<()> {
    let gpu = Context::new()?;
    let nap = || {
        thread::sleep(Duration::from_millis(5));
        thread::current().id()
    };
    let steps: Vec<_> = (0..3000).map(|_| gpu.host_step(nap)).collect();
    let threads = steps.into_iter().map(soon).collect::<Result<HashSet<_>>>()?.len();
    // Other tests in this process may have made the pool grow.
    assert!(threads <= 200 + thread::available_parallelism().unwrap().get(), "{threads} threads");
    Ok(())
}

#[test]
fn steps_that_wait_for_one_another_all_get_a_thread() -> Result<()> {
    let count = 50 + thread::available_parallelism().unwrap().get();
    let (gpu, all) = (Context::new()?, Arc::new(Barrier::new(count)));
    let meet = |all: Arc<Barrier>| gpu.host_step(move || all.wait().is_leader());
    let steps: Vec<_> = std::iter::repeat_n(all, count).map(meet).collect();
    assert_eq!(steps.into_iter().map(soon).filter(|leads| matches!(leads, Ok(true))).count(), 1);
    Ok(())
}

/// The library cannot tell such a thread from any other of the program's.
#[test]
fn a_thread_that_a_step_waits_for_gets_room_too() -> Result<()> {
    for share_host_memory in [false, true] {
        let gpu = Context::builder().max_commands_in_flight(2).share_host_memory(share_host_memory).open()?;
        let (handle, (go, wait)) = (gpu.clone(), mpsc::channel());
        let helper = move || {
            wait.recv().unwrap();
            let (mut own, mut mirror) = (handle.buffer::<i32>(SMALL)?, handle.mirror(ramp(SMALL))?);
            for value in 0..20 {
                own.hold_until(&Context::new()?.host_step(|| thread::sleep(Duration::from_millis(1))))?;
                own.fill(value)?;
                assert!(handle.counters().commands_in_flight <= 4);
            }
            handle.lend([clinch::raw::Loan::write(&mut mirror)], |_, _| ())?;
            assert_eq!(*pollster::block_on(mirror.read_async(..))?, ramp(SMALL));
            own.to_vec()
        };
        let step = gpu.host_step(|| thread::spawn(helper).join().unwrap());
        let mut behind = gpu.buffer::<i32>(SMALL)?;
        behind.hold_until(&step)?;
        behind.fill(1)?;
        go.send(()).unwrap();
        assert_all(&soon(step)??, 19);
    }
    Ok(())
}

#[test]
fn work_that_waits_for_steps_keeps_to_the_limit() -> Result<()> {
    let gpu = Context::builder().max_commands_in_flight(4).open()?;
    let mut buffer = gpu.buffer::<i32>(SMALL)?;
    for value in 0..40 {
        buffer.write_when(gpu.host_step(move || {
            thread::sleep(Duration::from_millis(2));
            vec![value; SMALL]
        }))?;
        assert!(gpu.counters().commands_in_flight <= 4);
    }
    buffer.to_vec().map(|values| assert_all(&values, 39))
}

#[test]
fn an_error_of_a_step_fails_what_depends_on_it() -> Result<()> {
    let gpu = Context::new()?;
    let (mut buffer, (gate, opened)) = (gpu.buffer::<i32>(1)?, gpu.gate());
    buffer.write_when(opened.then(|()| "x".parse().map(|number| vec![number])).or_fail())?;
    gate.open();
    assert_error!(buffer.to_vec(), Error::DependencyFailed { .. }, "a host step failed: invalid digit");
    buffer.write_when(gpu.host_step(|| "7".parse().map(|number| vec![number])).or_fail())?;
    assert_eq!(buffer.to_vec()?, [7]);
    let ours = gpu.host_step(move || buffer.slice(..9).map(drop)).or_fail();
    assert_error!(soon(ours), Error::OutOfBounds { len: 1, .. });
    Ok(())
}
