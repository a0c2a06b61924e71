//! Which commands wait for which. A kernel is stalled in the driver, so whatever is behind it hangs the test.

use crate::{
    spy::{Fault, spy},
    termination,
    trial::Bench,
};
use clinch::{Buffer, Context, Device, In, InOut, Kernel, Pending, Result};
use std::time::Duration;

type Add = Kernel<(InOut<i32>, i32)>;
/// Something that a user does to a buffer after its kernel, without waiting.
type Sequel = fn(&mut Buffer<i32>) -> Result<()>;

/// In elements: a small, a medium and a staged transfer.
const LENGTHS: [usize; 3] = [16, 100_000, 1_100_000];

fn open(device: &Device, shares: bool) -> Result<(Context, Add)> {
    let gpu = Context::builder().device(device).checked(false).share_host_memory(shares).open()?;
    let program =
        gpu.build("kernel void add(global int *x, int amount) { x[get_global_id(0)] += amount; }")?;
    // SAFETY: a work item changes its own element.
    Ok((gpu, unsafe { program.kernel("add") }?))
}

/// Launches a kernel that does not start until [`resume`] is called.
fn launch_stalled(add: &Add, buffer: &mut Buffer<i32>) -> Result<Pending<()>> {
    spy().stalls_next = Some("clEnqueueNDRangeKernel");
    add.launch(1, (buffer, 1))
}

fn resume() {
    let stalls = std::mem::take(&mut spy().stalls);
    stalls.into_iter().for_each(termination::complete);
}

/// A request that uses every kind of command, on new buffers, and waits for its results.
fn serve(gpu: &Context, add: &Add) -> Result<()> {
    for len in LENGTHS {
        let (mut first, mut second) = (gpu.upload(vec![1; len])?, gpu.buffer(len)?);
        add.launch(1, (&mut second, 2))?;
        first.copy_from(&second)?;
        second.fill(5)?;
        assert_eq!((first.map()?[0], second.to_vec()?[0]), (2, 5));
        first.write(gpu.pinned(len)?)?;
        add.launch(1, (&mut first, 3))?;
        assert_eq!(first.download_into(gpu.pinned(len)?)?.wait()?[0], 3);
        let mut data = vec![7; len];
        second.write_from(&data)?;
        add.launch(1, (&mut second, 1))?;
        second.read_into(&mut data)?;
        assert_eq!(data[..2], [8, 7]);
    }
    Ok(())
}

const SEQUELS: [(&str, Sequel); 8] = [
    ("a download", |buffer| buffer.download().map(drop)),
    ("a pinned download", |buffer| buffer.download_into(buffer.context().pinned(buffer.len())?).map(drop)),
    ("an upload", |buffer| {
        let data = vec![0; buffer.len()];
        buffer.write(data).map(drop)
    }),
    ("a pinned upload", |buffer| {
        buffer.context().pinned(buffer.len()).and_then(|data| buffer.write(data)).map(drop)
    }),
    ("a map", |buffer| {
        drop(buffer.map_async());
        Ok(())
    }),
    ("a fill", |buffer| buffer.fill(0).map(drop)),
    ("a copy", |buffer| buffer.context().import(buffer).map(drop)),
    ("a drop", |buffer| buffer.context().buffer(1).map(|other| *buffer = other)),
];

#[test]
fn no_request_waits_for_what_another_user_has_put_behind_a_kernel() {
    let bench = Bench::take();
    for (shares, slow_has_own_lane) in [(true, true), (true, false), (false, true), (false, false)] {
        let work = move |device: &Device| {
            let (gpu, add) = open(device, shares)?;
            let slow = if slow_has_own_lane { add.on(&gpu.lane()?)? } else { add.clone() };
            let fast = add.on(&gpu.lane()?)?;
            for (name, sequel) in SEQUELS {
                let buffers = LENGTHS.into_iter().map(|len| gpu.buffer(len));
                let (mut buffers, mut kernels) = (buffers.collect::<Result<Vec<_>>>()?, Vec::new());
                for buffer in &mut buffers {
                    kernels.push(launch_stalled(&slow, buffer)?);
                    sequel(buffer)?;
                }
                serve(&gpu, &fast)?;
                assert!(!kernels.iter().any(Pending::is_done), "the kernel before {name} has run");
                resume();
                gpu.finish()?;
            }
            Ok::<_, clinch::Error>(())
        };
        bench.run_leaky("a request beside a stalled kernel", Fault::None, work).unwrap();
        termination::clean_up();
    }
}

#[test]
fn with_more_stalled_users_than_lanes_each_still_waits_only_for_its_own_kernel() {
    let work = |device: &Device| {
        let (gpu, add) = open(device, true)?;
        let mut downloads = Vec::new();
        for user in 0..12 {
            let mut buffer = gpu.upload(vec![user; LENGTHS[1]])?;
            launch_stalled(&add.on(&gpu.lane()?)?, &mut buffer)?;
            downloads.push((user, buffer.download()?));
        }
        serve(&gpu, &add)?;
        for (user, download) in downloads.into_iter().rev() {
            assert!(!download.is_done());
            let stall = spy().stalls.pop().unwrap();
            termination::complete(stall);
            assert_eq!(download.wait()?[..2], [user + 1, user]);
        }
        gpu.finish()
    };
    let bench = Bench::take();
    bench.run_leaky("twelve stalled users", Fault::None, work).unwrap();
    termination::clean_up();
}

#[test]
fn a_command_that_never_ran_does_not_hide_the_kernel_before_it() {
    let work = |device: &Device| {
        let (gpu, add) = open(device, true)?;
        let source = "kernel void take(global const int *from, global int *to) { *to = *from; }";
        // SAFETY: the one work item uses the first element of each buffer.
        let take: Kernel<(In<i32>, InOut<i32>)> = unsafe { gpu.build(source)?.kernel("take") }?;
        let (mut busy, mut gated, (gate, opened)) = (gpu.upload(vec![0])?, gpu.buffer(1)?, gpu.gate());
        gated.hold_until(&opened)?;
        launch_stalled(&add, &mut busy)?;
        let abandoned = take.launch(1, (&gated, &mut busy))?;
        gate.fail("no input");
        let written = busy.write(vec![7])?;
        let has_overtaken = written.wait_timeout(Duration::from_millis(100));
        resume();
        assert!(abandoned.wait().is_err());
        busy.to_vec().map(|found| (has_overtaken, found))
    };
    assert_eq!(Bench::take().run_leaky("a failed gate", Fault::None, work).unwrap(), (false, vec![7]));
    termination::clean_up();
}

/// PoCL would take the second unmap for the first mapping's, and crash when that map runs.
#[test]
fn maps_of_one_buffer_keep_their_order_across_lanes() {
    let work = |device: &Device| {
        let (gpu, add) = open(device, true)?;
        let (buffer, mut other) = (gpu.upload(vec![7; LENGTHS[1]])?, gpu.buffer(LENGTHS[1])?);
        gpu.finish()?;
        spy().stalls_next = Some("clEnqueueMapBuffer");
        let first = buffer.map_async();
        // This makes the first map's lane wait for a kernel, so the second map takes another.
        launch_stalled(&add, &mut other)?;
        other.download()?;
        let waits_before = spy().books.waits;
        let second = buffer.map_async();
        let waits = spy().books.waits - waits_before;
        resume();
        assert_eq!((pollster::block_on(second)?[0], pollster::block_on(first)?[0]), (7, 7));
        gpu.finish().map(|()| waits)
    };
    let bench = Bench::take();
    assert_eq!(bench.run_leaky("two maps", Fault::None, work).unwrap(), 1);
    termination::clean_up();
}

#[test]
fn a_pipeline_keeps_to_one_lane_for_each_direction() {
    let work = |device: &Device| {
        let (gpu, add) = open(device, false)?;
        let mut frame = || {
            let mut buffer = gpu.upload(gpu.pinned(LENGTHS[1])?)?;
            launch_stalled(&add, &mut buffer)?;
            buffer.download_into(gpu.pinned(LENGTHS[1])?).map(drop)
        };
        let queues = || spy().books.held().iter().filter(|call| **call == "clCreateCommandQueue").count();
        frame()?;
        let at_first = queues();
        std::iter::repeat_with(&mut frame).take(20).collect::<Result<()>>()?;
        assert_eq!(queues(), at_first);
        resume();
        gpu.finish()
    };
    let bench = Bench::take();
    bench.run_leaky("a pipeline", Fault::None, work).unwrap();
    termination::clean_up();
}

#[test]
fn a_short_trip_is_three_commands_with_no_wait_across_queues() {
    const TRIPS: usize = 20;
    let bench = Bench::take();
    for (len, shares, own_lane) in
        [(1, true, false), (1, false, false), (16 << 10, false, true), (1 << 20, false, false)]
    {
        let work = move |device: &Device| {
            let (gpu, add) = open(device, shares)?;
            let add = if own_lane { add.on(&gpu.lane()?)? } else { add };
            let (mut buffer, mut data) = (gpu.buffer(len)?, vec![0; len]);
            let mut trip = || {
                buffer.write_from(&data)?;
                add.launch(1, (&mut buffer, 1))?;
                buffer.read_into(&mut data)
            };
            let counts = || {
                let books = &spy().books;
                [books.commands, books.waits, books.launches_with_events]
            };
            // The first trips pin their blocks, and learn the lane.
            std::iter::repeat_with(&mut trip).take(3).collect::<Result<()>>()?;
            let before = counts();
            std::iter::repeat_with(&mut trip).take(TRIPS).collect::<Result<()>>()?;
            let added: Vec<_> = counts().iter().zip(before).map(|(now, before)| now - before).collect();
            Ok::<_, clinch::Error>((added, data[0]))
        };
        let (added, first) = bench.run_leaky("trips", Fault::None, work).unwrap();
        assert_eq!((added, first), (vec![3 * TRIPS, 0, 0], 3 + TRIPS as i32), "for {len} elements");
    }
}

#[test]
fn a_program_runs_before_the_driver_has_given_its_binary_for_the_cache() {
    let work = |device: &Device| {
        let folder = tempfile::tempdir().unwrap();
        let entries = || std::fs::read_dir(folder.path()).unwrap().count();
        let gpu = Context::builder().device(device).cache_dir(folder.path()).open()?;
        let is_slow = device.platform() == "Portable Computing Language";
        spy().withholds_binaries = is_slow;
        let program = gpu.build("kernel void add(global int *x, int amount) { *x += amount; }")?;
        // SAFETY: it is launched on one work item, which changes the first element.
        let (add, mut buffer): (Add, _) = (unsafe { program.kernel("add") }?, gpu.buffer(1)?);
        add.launch(1, (&mut buffer, 4))?;
        assert_eq!((buffer.to_vec()?, entries()), (vec![4], usize::from(!is_slow)));
        spy().withholds_binaries = false;
        drop((gpu, program, add, buffer));
        Ok::<_, clinch::Error>(entries())
    };
    assert_eq!(Bench::take().run("a first build", Fault::None, work).unwrap(), 1);
}
