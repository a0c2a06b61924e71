//! Malvar-He-Cutler demosaicking of a stream of Bayer frames.
//!
//! ```text
//! cargo run --release --example demosaic                                     # a test chart
//! cargo run --release --example demosaic -- photo.png frames/*.pgm
//! cargo run --release --example demosaic -- --size 4096x4096 --repeat 500    # many large frames
//! ```
//!
//! All the work with the device is in [`develop`].

mod frame;
mod jobs;
mod options;
mod report;
#[cfg(test)]
mod tests;

use clap::Parser;
use clinch::{Context, In, Out, Pinned};
use frame::{Frame, Rgb};
use options::Options;
use report::Report;
use std::{collections::VecDeque, io, process::ExitCode, rc::Rc};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// While the host waits for one frame, the next can be computed and the one after it uploaded.
const FRAMES_AHEAD: usize = 2;

/// Demosaics each frame and shows the results in order. Uploads, kernels and downloads overlap.
fn develop(
    gpu: &Context,
    frames: impl Iterator<Item = Rc<Frame>>,
    mut show: impl FnMut(&Frame, &[Rgb]) -> Result<()>,
) -> Result<()> {
    let program = gpu.build(include_str!("demosaic.cl"))?;
    // SAFETY: a work item reads inside `raw` and writes its own pixel of `rgb`.
    let demosaic = unsafe { program.kernel::<(In<u16>, Out<Rgb>, [i32; 2], u16)>("demosaic")?.dimensions(2) };

    let mut pending = VecDeque::new();
    let mut spare: Option<Pinned<Rgb>> = None;
    for frame in frames {
        let raw = gpu.upload(frame.samples.clone())?; // shares the samples and returns at once
        let mut rgb = gpu.buffer(raw.len())?; // from the pool
        demosaic.launch(frame.size, (&raw, &mut rgb, frame.pattern.red_at(), frame.white))?;
        let pixels = match spare.take() {
            Some(pixels) if pixels.len() == rgb.len() => pixels,
            _ => gpu.pinned(rgb.len())?,
        };
        pending.push_back((frame, rgb.download_into(pixels)?)); // both buffers drop while still in use

        if pending.len() > FRAMES_AHEAD
            && let Some((frame, download)) = pending.pop_front()
        {
            show(&frame, spare.insert(download.wait()?))?;
        }
    }
    pending.into_iter().try_for_each(|(frame, download)| show(&frame, &download.wait()?))
}

/// An input that cannot be read does not stop the others, but fails the run.
fn run(options: &Options, out: &mut dyn io::Write) -> Result<()> {
    let jobs = jobs::plan(&options.inputs, &options.output)?;
    let gpu = Context::new()?;
    writeln!(out, "Device: {}", gpu.device())?;

    let mut report = Report::new(out, jobs.len(), options.repeat());
    let mut problems = Vec::new();
    let frames = jobs
        .into_iter()
        .filter_map(|job| {
            Frame::load(&gpu, job, options).map_err(|error| problems.push(error.to_string())).ok()
        })
        .flat_map(|frame| std::iter::repeat_n(Rc::new(frame), options.repeat()));
    let developed = develop(&gpu, frames, |frame, pixels| report.show(frame, pixels));
    problems.extend(developed.and(report.finish()).err().map(|error| error.to_string()));
    if problems.is_empty() { Ok(()) } else { Err(problems.join("\nerror: ").into()) }
}

fn main() -> ExitCode {
    match run(&Options::parse(), &mut io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
