//! A radix sort of 32-bit keys: eight passes, each of which counts digits, sums the counts and moves the keys.
//!
//! ```text
//! cargo run --release --example radix_sort
//! cargo run --release --example radix_sort -- --keys 100000000
//! CLINCH_CHECKED=1 cargo run --release --example radix_sort    # tests the declarations
//! ```
//!
//! The host waits only once, for the result. All the work with the device is in [`Sorter`] and in [`scan`].

mod scan;

use clap::Parser;
use clinch::{Buffer, Context, In, Kernel, Out, Result, Unchecked};
use scan::Scan;
use std::{mem, time::Instant};

/// The bits that one pass sorts by.
const DIGIT_BITS: usize = 4;
const DIGITS: usize = 1 << DIGIT_BITS;
/// The keys that one work item counts and moves.
const RUN: usize = 64;

clinch::signature! {
    struct CountDigits { keys: In<u32>, counts: Out<u32>, len: u32, shift: u32 }
    struct Scatter { keys: In<u32>, places: In<u32>, sorted: Out<u32>, len: u32, shift: u32 }
}

struct Sorter {
    count_digits: Kernel<CountDigits>,
    scan: Scan,
    /// It writes wherever `places` says, which no rule can check.
    scatter: Kernel<Scatter, Unchecked>,
}

impl Sorter {
    fn new(gpu: &Context) -> Result<Self> {
        let program = gpu.build_with(include_str!("sort.cl"), &format!("-D DIGITS={DIGITS} -D RUN={RUN}"))?;
        // SAFETY: a work item reads keys below `len`, and uses its own column of `counts` or `places`.
        let (count_digits, scatter) = unsafe {
            let count_digits = (program.kernel::<CountDigits>("count_digits")?.dimensions(1))
                .require("a shift below 32", |_, args| args.shift < 32)
                .extents(["keys"], |_, args| args.len as usize)?
                .extents(["counts"], |grid, _| grid.items()?.checked_mul(DIGITS))?;
            let scatter = (program.unchecked_kernel::<Scatter>("scatter")?.dimensions(1))
                .extents(["keys", "sorted"], |_, args| args.len as usize)?
                .extents(["places"], |grid, _| grid.items()?.checked_mul(DIGITS))?;
            (count_digits, scatter)
        };
        Ok(Self { count_digits, scan: Scan::new(gpu)?, scatter })
    }

    /// Sorts up to 2^32 - 1 keys. It returns at once, and later commands on the result see them sorted.
    fn sort(&self, mut keys: Buffer<u32>) -> Result<Buffer<u32>> {
        let len = u32::try_from(keys.len()).expect("a place fits in 32 bits");
        let (gpu, runs) = (keys.context(), keys.len().div_ceil(RUN));
        let (mut sorted, mut places) = (gpu.buffer(keys.len())?, gpu.buffer(DIGITS * runs)?);
        for shift in (0..32).step_by(DIGIT_BITS) {
            self.count_digits.launch(runs, CountDigits { keys: &keys, counts: &mut places, len, shift })?;
            self.scan.run(&mut places)?;
            // SAFETY: the sums of these very keys' counts give each key a place of its own, from 0 to `len` - 1.
            unsafe {
                self.scatter
                    .launch(runs, Scatter { keys: &keys, places: &places, sorted: &mut sorted, len, shift })
            }?;
            mem::swap(&mut keys, &mut sorted);
        }
        Ok(keys)
    }
}

/// Sorts random keys on the device, and compares the result with the host's.
#[derive(Parser)]
struct Options {
    /// How many keys to sort
    #[arg(long, default_value = "100000")]
    keys: u32,
}

fn main() -> Result<()> {
    let (options, gpu) = (Options::parse(), Context::new()?);
    println!("Device: {}", gpu.device());
    let (sorter, mut keys): (_, Vec<_>) =
        (Sorter::new(&gpu)?, (0..options.keys).map(|_| fastrand::u32(..)).collect());

    let start = Instant::now();
    let sorted = sorter.sort(gpu.upload(keys.clone())?)?.to_vec()?;
    println!("Sorted {} keys in {:.1?}, transfers included.", keys.len(), start.elapsed());
    keys.sort_unstable();
    assert!(sorted == keys, "the device's order differs from the host's");
    println!("The host's sort agrees.");
    Ok(())
}

#[test]
fn every_length_is_sorted_and_the_declarations_hold() -> Result<()> {
    let (gpu, mut rng) = (Context::builder().checked(true).open()?, fastrand::Rng::with_seed(1));
    let sorter = Sorter::new(&gpu)?;
    // The last needs three levels of sums.
    for (len, largest) in [(0, 0), (1, u32::MAX), (RUN + 1, 3), (70_001, u32::MAX)] {
        let mut keys: Vec<_> = (0..len).map(|_| rng.u32(..=largest)).collect();
        let sorted = sorter.sort(gpu.upload(keys.clone())?)?.to_vec()?;
        keys.sort_unstable();
        assert!(sorted == keys, "with {len} keys");
    }
    Ok(())
}
