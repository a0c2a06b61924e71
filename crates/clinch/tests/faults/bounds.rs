//! What the library asks of a driver that works: few events, bounded memory, and everything given back.

use crate::{
    heap,
    program::{self, Forgetting, Log, Rig, SEEDS_PER_RIG},
    spy::{Fault, spy},
    trial::Bench,
};
use clinch::{Buffer, Context, Error, Grid, In, InOut, Kernel, Result};

const MILLION: u32 = 1_000_000;
const MIB: usize = 1 << 20;

type Add = Kernel<(In<u32>, InOut<u32>)>;
/// Gets the kernel on two lanes, the buffers, and the launch's number.
type Launch = fn(&[Add; 2], &mut [Buffer<u32>; 3], u32) -> Result<()>;

fn add_kernel(gpu: &Context) -> Result<Add> {
    let program = gpu.build(
        "kernel void add(global const uint *from, global uint *to) { to[get_global_id(0)] += from[get_global_id(0)]; }",
    )?;
    // SAFETY: a work item uses its own element of each buffer.
    unsafe { program.kernel("add") }
}

fn one_item() -> Grid {
    Grid::new(1).with_local([1])
}

/// Runs a million launches, and gives the last value of each of three buffers, which start as 1, 0 and 0.
fn a_million(launch: Launch) -> [u32; 3] {
    let bench = Bench::take();
    let (values, growth) = bench
        .run("a million launches", Fault::None, move |device| {
            let gpu = Context::builder().device(device).checked(false).no_cache().open()?;
            let add = add_kernel(&gpu)?;
            let kernels = [add.on(&gpu.lane()?)?, add];
            let mut buffers = [gpu.upload(vec![1])?, gpu.buffer(1)?, gpu.buffer(1)?];
            let before = heap::live();
            heap::take_peak();
            (0..MILLION).try_for_each(|turn| launch(&kernels, &mut buffers, turn))?;
            let growth = heap::take_peak() - before;
            let [a, b, c] = buffers.map(|buffer| buffer.to_vec().map(|values| values[0]));
            Ok::<_, Error>(([a?, b?, c?], growth))
        })
        .unwrap();
    // Less than one byte for each launch. Only those in flight, a few thousand, may take any.
    assert!(growth < MILLION as usize, "the heap grew by {growth} bytes");
    let books = std::mem::take(&mut spy().books);
    assert_eq!(books.launches, MILLION as usize);
    assert!(books.most_objects < 4096, "{} objects were held at once", books.most_objects);
    assert!(books.launches_with_events < books.launches / 100, "{} had events", books.launches_with_events);
    assert!(books.waits <= 8, "{} events were waited for", books.waits);
    values
}

#[test]
#[ignore = "it is slow, so `make test-extended` runs it"]
fn a_million_chained_launches_take_constant_memory_and_no_events() {
    let values = a_million(|[add, _], [a, b, _], turn| {
        add.launch(one_item(), if turn % 2 == 0 { (&*a, b) } else { (&*b, a) }).map(drop)
    });
    let (a, b) = (0..MILLION / 2)
        .fold((1_u32, 0_u32), |(a, b), _| (a.wrapping_add(b.wrapping_add(a)), b.wrapping_add(a)));
    assert_eq!(values, [a, b, 0]);
}

#[test]
#[ignore = "it is slow, so `make test-extended` runs it"]
fn a_million_launches_that_read_one_buffer_do_too() {
    let values = a_million(|kernels, [one, sums @ ..], turn| {
        let lane = turn as usize % 2;
        kernels[lane].launch(one_item(), (&*one, &mut sums[lane])).map(drop)
    });
    assert_eq!(values, [1, MILLION / 2, MILLION / 2]);
}

/// The spy's rules are what this tests: PoCL runs commands that were never flushed, and so would hide a missing flush.
#[test]
fn random_programs_flush_what_they_wait_for_and_release_everything() {
    let bench = Bench::take();
    let seeds: Vec<_> = program::seeds(8).collect();
    for (turn, seeds) in (0..).zip(seeds.chunks(25).map(<[u64]>::to_vec)) {
        bench.run(&format!("a program of the seeds {seeds:?}"), Fault::None, move |device| {
            let (rig, log) = (Rig::open(device, turn * SEEDS_PER_RIG).unwrap(), Log::default());
            for seed in seeds {
                if let Err(failure) = program::run(&rig, seed, Forgetting::Never, &log) {
                    panic!("{log}\nThe program of seed {seed} failed: {failure}");
                }
            }
        });
        assert!(spy().books.waits > 0, "no lane waited for another");
    }
}

fn with_a_full_pool(fault: Fault, work: fn(&Context) -> Result<()>) {
    let bench = Bench::take();
    let filled = bench.run("filling the device", fault, move |device| {
        let gpu = Context::on(device)?;
        let mut small = (0..8).map(|_| gpu.buffer::<u8>(MIB)).collect::<Result<Vec<_>>>()?;
        small.iter_mut().try_for_each(|buffer| buffer.fill(1).map(drop))?;
        drop(small);
        assert_eq!(gpu.counters().pooled_bytes, 8 * MIB as u64);
        work(&gpu)
    });
    filled.unwrap();
    assert!(spy().struck.is_some(), "the device was never full");
}

fn fill_and_read(gpu: &Context, bytes: usize) -> Result<Buffer<u8>> {
    let mut buffer = gpu.buffer(bytes)?;
    buffer.fill(2)?;
    assert_eq!(buffer.slice(bytes - 1..)?.to_vec()?, [2]);
    Ok(buffer)
}

#[test]
fn a_full_device_gets_pooled_memory_back_before_it_is_reported() {
    for fault in [Fault::Capacity(10 * MIB), Fault::LateCapacity(10 * MIB)] {
        with_a_full_pool(fault, |gpu| {
            let large = fill_and_read(gpu, 6 * MIB)?;
            assert_eq!(gpu.counters().pooled_bytes, 0);
            assert!(matches!(fill_and_read(gpu, 5 * MIB), Err(Error::DeviceFull { .. })));
            drop(large);
            fill_and_read(gpu, 7 * MIB)?;
            gpu.finish()
        });
    }
}

#[test]
fn the_pool_keeps_a_block_for_as_long_as_a_command_needs_it() {
    let recycled = Bench::take().run("recycling a busy block", Fault::None, |device| {
        let gpu = Context::on(device)?;
        let (gate, opened) = gpu.gate();
        let mut old = gpu.upload(vec![1_u8; 1000])?;
        old.hold_until(&opened)?;
        let read = old.download()?;
        drop(old);
        let new = gpu.upload(vec![2_u8; 1000])?;
        assert_eq!(gpu.counters().pool_hits, 0, "the busy block was handed out");
        assert_eq!(new.to_vec()?, [2; 1000]);
        gate.open();
        assert_eq!(read.wait()?, [1; 1000]);
        gpu.buffer::<u8>(1000).map(|_| gpu.counters().pool_hits)
    });
    assert_eq!(recycled.unwrap(), 1, "the idle block was not reused");
}
