//! Fireworks: a particle simulation whose count changes between steps, on a `Mirror`.
//!
//! The device moves every spark at every step. The host appends the sparks of new bursts and removes those of
//! spent ones while kernels are still running, and only those sparks cross between the two. Each spark's last
//! state is checked against a simulation on the host.
//!
//! ```text
//! cargo run --release --example particles
//! ```

use bytemuck::{Pod, Zeroable};
use clinch::{Context, Grid, InOut, Mirror};
use std::{ops::Range, process::ExitCode};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const STEPS: u32 = 200;
const SPARKS_IN_BURST: usize = 512;
const GRAVITY: i32 = 2_700;

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Spark {
    x: i32,
    y: i32,
    vx: i32,
    vy: i32,
}

impl Spark {
    /// One step of drag, gravity and bouncing, as in advance.cl.
    fn advanced(self) -> Self {
        let (vx, vy) = (self.vx - self.vx / 64, self.vy - self.vy / 64 - GRAVITY);
        let (x, y) = (self.x + vx, self.y + vy);
        if y < 0 { Self { x, y: -y, vx, vy: -vy / 2 } } else { Self { x, y, vx, vy } }
    }
}

/// The host's record of a run of sparks in the mirror.
struct Burst {
    centre: [i32; 2],
    steps: Range<u32>,
}

impl Burst {
    fn first_sparks(&self) -> impl Iterator<Item = Spark> {
        let [x, y] = self.centre;
        (0..SPARKS_IN_BURST).map(move |index| {
            let (speed, (sin, cos)) = (400.0 * index as f32, (2.4 * index as f32).sin_cos());
            Spark { x, y, vx: (speed * cos) as i32, vy: (speed * sin) as i32 }
        })
    }

    fn last_sparks(&self) -> impl Iterator<Item = Spark> {
        self.first_sparks().map(|first| self.steps.clone().fold(first, |spark, _| spark.advanced()))
    }
}

fn sparks_of(burst: usize) -> Range<usize> {
    burst * SPARKS_IN_BURST..(burst + 1) * SPARKS_IN_BURST
}

/// Checks a burst's sparks, and moves those of the last burst into their place.
fn retire(sparks: &mut Mirror<Spark>, bursts: &mut Vec<Burst>, index: usize) -> Result<()> {
    let spent = bursts.swap_remove(index);
    let last = sparks.read(sparks_of(bursts.len()))?.to_vec();
    let mut place = sparks.edit(sparks_of(index))?; // waits for the kernels, and downloads just this range
    if !spent.last_sparks().eq(place.iter().copied()) {
        return Err(format!("the sparks of steps {:?} differ from the host's simulation", spent.steps).into());
    }
    place.copy_from_slice(&last);
    drop(place);
    sparks.truncate(bursts.len() * SPARKS_IN_BURST);
    Ok(())
}

fn simulate(gpu: &Context) -> Result<()> {
    let program = gpu.build(include_str!("advance.cl"))?;
    // SAFETY: a work item changes its own spark, and no value here comes near overflowing.
    let advance = unsafe { program.kernel::<(InOut<Spark>, i32)>("advance")?.dimensions(1) };

    let (mut sparks, mut bursts) = (gpu.mirror(Vec::new())?, Vec::new());
    let (mut random, mut lit, mut peak, mut moves) = (fastrand::Rng::with_seed(1), 0, 0, 0);
    for step in 0..STEPS {
        for _ in 0..random.u32(0..=2) {
            let centre = [random.i32(-9_000_000..9_000_000), random.i32(1_000_000..9_000_000)];
            let burst = Burst { centre, steps: step..STEPS.min(step + random.u32(20..100)) };
            sparks.extend_from_slice(&burst.first_sparks().collect::<Vec<_>>())?; // may grow under a kernel
            bursts.push(burst);
            lit += SPARKS_IN_BURST;
        }
        // Left to choose, a CPU driver would compile the kernel again for each new local size.
        advance.launch(Grid::new(sparks.len()).with_local([32]), (&mut sparks, GRAVITY))?;
        (peak, moves) = (peak.max(sparks.len()), moves + sparks.len());
        while let Some(spent) = bursts.iter().position(|burst| burst.steps.end == step + 1) {
            retire(&mut sparks, &mut bursts, spent)?;
        }
    }

    gpu.finish()?;
    let (counters, megabytes) = (gpu.counters(), |bytes: u64| bytes as f64 / 1e6);
    println!("  {STEPS} steps and {lit} sparks, up to {peak} at once: all agree with the host");
    println!(
        "  {:.1} MB uploaded and {:.1} MB downloaded, where copying at every step takes {:.1} MB each way",
        megabytes(counters.bytes_uploaded),
        megabytes(counters.bytes_downloaded),
        megabytes((moves * size_of::<Spark>()) as u64),
    );
    Ok(())
}

fn run() -> Result<()> {
    let gpu = Context::new()?;
    println!("Device: {}", gpu.device());
    simulate(&gpu)?;
    if gpu.device().shares_host_memory() {
        println!("Again, as if the device had memory of its own:");
        simulate(&Context::builder().device(gpu.device()).share_host_memory(false).open()?)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
