//! One job shared among all devices, under tokio, on one host thread.
//!
//! The job is to find the primes below a limit. Each device has two pieces in flight, and whichever finishes one
//! first gets the next, so a faster device does more. The result is checked against a sieve on the host.
//!
//! ```text
//! cargo run --release --example all_devices -- 100000000
//! POCL_DEVICES="pthread pthread" cargo run --example all_devices    # two devices with no GPU ("cpu cpu" from PoCL 4)
//! ```

use clap::{Parser, value_parser};
use clinch::{Context, Device, Kernel, Out, Pending, first_done};
use std::{process::ExitCode, time::Duration};
use tokio::time::{Instant, interval_at};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const PIECE: usize = 1 << 16;
/// With two, a device has work while the host takes a result.
const PIECES_AHEAD: usize = 2;
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// Finds primes on all OpenCL devices at once.
#[derive(Parser)]
#[command(name = "all_devices")]
struct Options {
    /// Test the numbers below this
    #[arg(default_value_t = 2_000_000, value_parser = value_parser!(u32).range(..=1_000_000_000))]
    limit: u32,
}

struct Worker {
    test_primes: Kernel<(Out<u8>, u32)>,
    pieces_done: usize,
}

/// Some numbers from `first` on, which a worker is testing.
struct Piece {
    worker: usize,
    first: usize,
    is_prime: Pending<Vec<u8>>,
}

impl Worker {
    fn new(device: &Device) -> Result<Self> {
        let program = Context::on(device)?.build(include_str!("primes.cl"))?;
        // SAFETY: a work item writes its own element.
        Ok(Self { test_primes: unsafe { program.kernel("test_primes")?.dimensions(1) }, pieces_done: 0 })
    }

    fn start(&self, first: usize, len: usize) -> clinch::Result<Pending<Vec<u8>>> {
        let mut is_prime = self.test_primes.context().buffer(len)?;
        self.test_primes.launch(len, (&mut is_prime, first as u32))?;
        is_prime.download()
    }
}

/// A 1 for each prime below `limit`, and a 0 for each other number.
async fn share(workers: &mut [Worker], limit: usize) -> Result<Vec<u8>> {
    let (mut is_prime, mut done) = (vec![0; limit], 0);
    let mut firsts = (0..limit).step_by(PIECE);
    let mut idle: Vec<_> = (0..PIECES_AHEAD).flat_map(|_| 0..workers.len()).collect();
    let mut running = Vec::new();
    let mut ticks = interval_at(Instant::now() + PROGRESS_EVERY, PROGRESS_EVERY);
    loop {
        for (worker, first) in idle.drain(..).zip(&mut firsts) {
            running.push(Piece {
                worker,
                first,
                is_prime: workers[worker].start(first, PIECE.min(limit - first))?,
            });
        }
        // When the timer wins, the other future is dropped. That cancels nothing and loses no result.
        tokio::select! {
            _ = ticks.tick() => eprintln!("{done} of {limit} numbers tested"),
            finished = first_done(running.iter().map(|piece| &piece.is_prime)) => {
                let Some(position) = finished else { return Ok(is_prime) };
                let piece = running.remove(position);
                let found = piece.is_prime.await?;
                is_prime[piece.first..][..found.len()].copy_from_slice(&found);
                done += found.len();
                workers[piece.worker].pieces_done += 1;
                idle.push(piece.worker);
            }
        }
    }
}

fn sieve(limit: usize) -> Vec<u8> {
    let mut is_prime: Vec<u8> = (0..limit).map(|number| (number >= 2).into()).collect();
    for factor in 2..=limit.isqrt() {
        if is_prime[factor] == 1 {
            (factor * factor..limit).step_by(factor).for_each(|multiple| is_prime[multiple] = 0);
        }
    }
    is_prime
}

async fn run(limit: usize) -> Result<()> {
    let devices = Device::all()?;
    if devices.is_empty() {
        return Err(clinch::Error::NoDevice.into());
    }
    let mut workers = devices.iter().map(Worker::new).collect::<Result<Vec<_>>>()?;
    let start = Instant::now();
    let is_prime = share(&mut workers, limit).await?;
    let seconds = start.elapsed().as_secs_f64();
    for (index, (device, worker)) in devices.iter().zip(&workers).enumerate() {
        println!("Device {index}: {device} did {} of {} pieces", worker.pieces_done, limit.div_ceil(PIECE));
    }

    if let Some(number) = is_prime.iter().zip(sieve(limit)).position(|(found, known)| *found != known) {
        return Err(format!("the devices and the host's sieve disagree about {number}").into());
    }
    let count = is_prime.iter().filter(|flag| **flag == 1).count();
    println!("{count} primes below {limit} in {seconds:.2} s; the host's sieve agrees");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = run(Options::parse().limit as usize).await;
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
