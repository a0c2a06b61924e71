//! The completion and wake-up code, with all of the library's threads, under schedules that shuttle chooses.

mod search;

use clinch_interleavings::{
    Buffer, Context, ContextBuilder, Error, Grid, HostSource, In, InOut, Kernel, Pending, first_done,
    raw::Loan,
};
use search::{search, start_failing};
use shuttle::{future::block_on, thread};
use std::{
    pin::pin,
    sync::Arc,
    task::{self, Waker},
    time::Duration,
};

/// Elements of a transfer that is too large to be copied on the spot.
const STAGED: usize = 300 << 10;

fn usual(settings: ContextBuilder) -> ContextBuilder {
    settings
}

fn copying(settings: ContextBuilder) -> ContextBuilder {
    settings.share_host_memory(false)
}

fn room_for_one(settings: ContextBuilder) -> ContextBuilder {
    settings.max_commands_in_flight(1)
}

fn side_by_side(count: u8, work: impl Fn(u8) + Sync) {
    thread::scope(|scope| {
        for index in 0..count {
            let work = &work;
            scope.spawn(move || work(index));
        }
    });
}

#[test]
fn each_way_of_waiting_ends_with_the_result() {
    search(copying, |gpu| {
        let mut buffer = gpu.upload(vec![1_u8; 4]).unwrap();
        buffer.slice_mut(2..).unwrap().fill(2).unwrap();
        side_by_side(4, |way| {
            let pending = buffer.download().unwrap();
            match way {
                0 => while !pending.wait_timeout(Duration::from_micros(50)) {},
                1 => assert_eq!(first_done([&pending]).wait(), Some(0)),
                _ => {}
            }
            assert_eq!(if way == 2 { block_on(pending) } else { pending.wait() }.unwrap(), [1, 1, 2, 2]);
        });
    });
}

#[test]
fn threads_that_compete_for_room_all_get_it() {
    search(room_for_one, |gpu| {
        side_by_side(3, |index| {
            let mut buffer = gpu.buffer::<u8>(4).unwrap();
            if index == 0 {
                block_on(gpu.ready()).unwrap();
            }
            buffer.fill(index).unwrap();
            buffer.fill(index).unwrap();
        });
        gpu.finish().unwrap();
        assert_eq!(gpu.counters().commands_in_flight, 0);
    });
}

#[test]
fn a_thread_that_waits_for_room_learns_that_a_gate_holds_it() {
    search(room_for_one, |gpu| {
        let (gate, opened) = gpu.gate();
        side_by_side(2, |index| {
            let mut buffer = gpu.buffer::<u8>(4).unwrap();
            let submitted = if index == 0 { buffer.hold_until(&opened) } else { buffer.fill(1).map(drop) };
            assert!(matches!(submitted, Ok(()) | Err(Error::WouldDeadlock)));
        });
        gate.open();
    });
}

#[test]
fn a_gate_that_opens_meanwhile_lets_everything_through_in_order() {
    search(usual, |gpu| {
        let (gate, opened) = gpu.gate();
        let opener = thread::spawn(|| gate.open());
        let mut buffer = gpu.buffer::<u8>(2).unwrap();
        buffer.hold_until(&opened).unwrap();
        buffer.fill(1).unwrap();
        let before = buffer.download().unwrap();
        buffer.write(vec![2, 3]).unwrap();
        assert_eq!(block_on(buffer.download().unwrap()).unwrap(), [2, 3]);
        assert_eq!(block_on(before).unwrap(), [1, 1]);
        opener.join().unwrap();
    });
}

#[test]
fn a_gate_that_fails_meanwhile_fails_everything_behind_it() {
    search(usual, |gpu| {
        let (gate, opened) = gpu.gate();
        let mut buffer = gpu.upload(vec![1_u8; 2]).unwrap();
        let closer = thread::spawn(|| gate.fail("no"));
        let read = buffer.hold_until(&opened).and_then(|()| block_on(buffer.download()?.then(drop)));
        assert_eq!(read.unwrap_err().first_cause().to_string(), "no");
        closer.join().unwrap();
        gpu.finish().unwrap();
    });
}

#[test]
fn host_steps_and_staged_transfers_hand_over_to_each_other() {
    search(copying, |gpu| {
        let mut buffer = gpu.upload(vec![1_u8; STAGED]).unwrap();
        let changed = buffer.download().unwrap().then(|ones| vec![ones[STAGED - 1] + 1; STAGED]);
        buffer.write_when(changed).unwrap();
        assert_eq!(block_on(buffer.slice(STAGED - 1..).unwrap().download().unwrap()).unwrap(), [2]);
    });
}

#[test]
fn transfers_that_share_helpers_and_a_link_each_keep_their_bytes() {
    search(copying, |gpu| {
        side_by_side(2, |value| {
            let data = vec![value + 1; (1 << 20) + 1];
            assert!(gpu.upload(data.clone()).unwrap().to_vec().unwrap() == data);
        });
    });
}

#[test]
fn a_command_that_was_held_has_let_go_of_its_memory_once_it_is_done() {
    fn tight(settings: ContextBuilder) -> ContextBuilder {
        settings.memory_limit(6000)
    }
    fn fill_and_drop(gpu: &Context, wait: impl FnOnce(Pending<()>) -> clinch_interleavings::Result<()>) {
        let (mut buffer, (gate, opened)) = (gpu.buffer::<u8>(4096).unwrap(), gpu.gate());
        buffer.hold_until(&opened).unwrap();
        let filled = buffer.fill(1).unwrap();
        thread::spawn(|| gate.open());
        wait(filled).unwrap();
    }
    search(tight, |gpu| {
        fill_and_drop(&gpu, Pending::wait);
        gpu.buffer::<u8>(5120).unwrap();
    });
    search(tight, |gpu| {
        fill_and_drop(&gpu, |_| gpu.finish());
        gpu.trim();
        assert_eq!(gpu.counters().device_bytes, 0);
    });
}

#[test]
fn finish_covers_commands_that_other_threads_are_completing() {
    search(copying, |gpu| {
        let data: Arc<[u8]> = Arc::new([1, 2]);
        let (buffer, returned) = gpu.upload_returning(data.clone()).unwrap();
        let waiter = thread::spawn(move || returned.is_done());
        let downloads = [buffer.download().unwrap(), buffer.download().unwrap()];
        side_by_side(2, |index| {
            if index == 0 { gpu.finish() } else { block_on(gpu.finish_async()) }.unwrap();
            assert!(downloads.iter().all(|download| format!("{download:?}").contains("done: true")));
            assert_eq!(gpu.counters().bytes_in_flight, 0);
        });
        waiter.join().unwrap();
        assert_eq!(Arc::strong_count(&data), 1);
    });
}

#[test]
fn a_lost_context_wakes_everybody() {
    search(
        |settings| settings.max_commands_in_flight(2),
        |gpu| {
            let source = gpu.upload(vec![1_u8; 4]).unwrap();
            side_by_side(3, |index| {
                let copy = || {
                    let mut buffer = gpu.buffer(4)?;
                    buffer.copy_from(&source)?;
                    if index == 0 {
                        start_failing();
                    }
                    block_on(buffer.download()?)
                };
                match copy() {
                    Ok(data) => assert!(index > 0 && data == [1; 4]),
                    Err(error) => {
                        assert!(matches!(error.first_cause(), Error::CommandFailed { .. }), "{error}")
                    }
                }
            });
            assert!(gpu.finish().is_err());
        },
    );
}

#[test]
fn readers_that_find_a_buffer_unset_all_see_zeros() {
    search(usual, |gpu| {
        gpu.upload(vec![9_u8; 4]).unwrap();
        gpu.finish().unwrap();
        let mut buffer = gpu.buffer::<u8>(4).unwrap();
        side_by_side(3, |index| match index {
            0 => assert_eq!(*buffer.slice(1..).unwrap().map().unwrap(), [0; 3]),
            _ => assert_eq!(buffer.slice(index.into()..3).unwrap().to_vec().unwrap()[0], 0),
        });
        buffer.fill(1).unwrap();
    });
}

#[test]
fn a_mirror_shows_the_latest_of_two_downloads() {
    search(copying, |gpu| {
        let (mut mirror, api) = (gpu.mirror(vec![0_u8; 4]).unwrap(), clinch_sys::load().unwrap());
        for value in 1..=2_u8 {
            // After one poll, it is the lane's thread that completes the download.
            drop(pin!(mirror.read_async(..)).poll(&mut task::Context::from_waker(Waker::noop())));
            let (pattern, no_event) = ((&raw const value).cast(), std::ptr::null_mut());
            // SAFETY: the fill is on the lent queue, and keeps to the loan.
            let status = gpu.lend([Loan::write(&mut mirror)], |handles, [memory]| unsafe {
                api.clEnqueueFillBuffer.unwrap()(
                    handles.queue,
                    memory,
                    pattern,
                    1,
                    0,
                    4,
                    0,
                    no_event,
                    no_event,
                )
            });
            assert_eq!(status.unwrap(), 0);
        }
        assert_eq!(mirror.to_vec().unwrap(), [2; 4]);
    });
}

struct HoldsContext(#[allow(dead_code, reason = "it is there to be dropped")] Context);

// SAFETY: the slice is static and never changes.
unsafe impl HostSource for HoldsContext {
    type Item = u8;

    fn as_slice(&self) -> &[u8] {
        &[1; 4]
    }
}

#[test]
fn the_last_handle_can_be_dropped_on_any_thread() {
    search(usual, |gpu| {
        let buffer: Buffer<u8> = gpu.upload(HoldsContext(gpu.clone())).unwrap();
        let downloaded = buffer.download().unwrap();
        let step = gpu.host_step(move || drop(buffer));
        let closed = gpu.close();
        assert_eq!(block_on(downloaded).unwrap(), [1; 4]);
        block_on(step).and(block_on(closed)).unwrap();
    });
}

fn add_kernel(gpu: &Context) -> Kernel<(In<u8>, InOut<u8>, u8)> {
    let source = "kernel void add(global const uchar *x, global uchar *y, uchar more) { *y += *x + more; }";
    // SAFETY: it is launched on one work item, which uses the first element of each buffer.
    unsafe { gpu.build(source).unwrap().kernel("add").unwrap() }
}

fn one_item() -> Grid {
    Grid::new(1).with_local([1])
}

#[test]
fn threads_that_launch_one_kernel_each_keep_their_arguments() {
    search(
        |settings| settings.max_commands_in_flight(3),
        |gpu| {
            let (add, mut shared) = (add_kernel(&gpu), gpu.buffer::<u8>(1).unwrap());
            let aside = add.on(&gpu.lane().unwrap()).unwrap();
            side_by_side(3, |index| {
                let mut sum = gpu.upload(vec![index]).unwrap();
                add.launch(one_item(), (&shared, &mut sum, 10 * index)).unwrap();
                let last = aside.launch(one_item(), (&shared, &mut sum, 1)).unwrap();
                if index == 0 {
                    block_on(last).unwrap();
                }
                assert_eq!(sum.to_vec().unwrap(), [11 * index + 1]);
            });
            shared.fill(1).unwrap();
        },
    );
}

#[test]
fn launches_behind_a_gate_that_opens_meanwhile_keep_their_order() {
    search(usual, |gpu| {
        let (add, (gate, opened)) = (add_kernel(&gpu), gpu.gate());
        let (mut x, mut y) = (gpu.upload(vec![1]).unwrap(), gpu.buffer(1).unwrap());
        let opener = thread::spawn(|| gate.open());
        x.hold_until(&opened).unwrap();
        add.launch(one_item(), (&x, &mut y, 1)).unwrap();
        add.on(&gpu.lane().unwrap()).unwrap().launch(one_item(), (&y, &mut x, 0)).unwrap();
        add.launch(one_item(), (&x, &mut y, 0)).unwrap();
        assert_eq!(y.to_vec().unwrap(), [5]);
        opener.join().unwrap();
    });
}

#[test]
fn a_step_gets_room_and_finishes_while_work_behind_it_takes_the_limit() {
    search(room_for_one, |gpu| {
        let handle = gpu.clone();
        let step = gpu.host_step(move || {
            let mut own = handle.buffer::<u8>(1)?;
            own.fill(1).and_then(|_| own.fill(2))?;
            handle.finish().and_then(|()| own.to_vec())
        });
        gpu.buffer::<u8>(1).unwrap().hold_until(&step).unwrap();
        assert_eq!(block_on(gpu.close().then(|()| step.wait())).unwrap().unwrap().unwrap(), [2]);
    });
}
