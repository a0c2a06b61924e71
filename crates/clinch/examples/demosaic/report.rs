//! What becomes of finished frames: files, progress and the rate.

use crate::{
    Result,
    frame::{Frame, Rgb},
};
use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

pub struct Report<'a> {
    out: &'a mut dyn Write,
    pictures: usize,
    repeat: usize,
    frames: usize,
    pixels: usize,
    /// When the first frame was ready to be sent, and when the latest came back.
    span: Option<(Instant, Instant)>,
    progress: Progress,
}

impl<'a> Report<'a> {
    pub fn new(out: &'a mut dyn Write, pictures: usize, repeat: usize) -> Self {
        Self { out, pictures, repeat, frames: 0, pixels: 0, span: None, progress: Progress::new() }
    }

    /// Counts a frame, and writes it if it is the last of its picture.
    pub fn show(&mut self, frame: &Frame, pixels: &[Rgb]) -> Result<()> {
        self.span = Some((self.span.map_or(frame.loaded, |(start, _)| start), Instant::now()));
        self.frames += 1;
        self.pixels += pixels.len();
        self.progress.update(self.frames, self.pictures * self.repeat);
        if !self.frames.is_multiple_of(self.repeat) {
            return Ok(());
        }

        let name = frame.job.input.as_ref().map_or("test chart".into(), |path| path.to_string_lossy());
        if !frame.agrees_with(pixels) {
            return Err(
                format!("the device gave a wrong result for {name}; try another CLINCH_DEVICE").into()
            );
        }
        frame.save(pixels)?;
        let (number, [width, height]) = (self.frames / self.repeat, frame.size);
        let (bits, output) = (frame.white.count_ones(), frame.job.output.display());
        let psnr = frame.psnr(pixels);
        self.progress.clear();
        writeln!(self.out, "[{number}/{}] {name}, {width}x{height}, {bits} bits -> {output}", self.pictures)?;
        Ok(psnr.map_or(Ok(()), |psnr| writeln!(self.out, "PSNR {psnr:.1} dB"))?)
    }

    /// The time includes the first launch, and reading and writing files between the first frame and the last.
    pub fn finish(self) -> Result<()> {
        self.progress.clear();
        let Some((start, end)) = self.span else { return Ok(()) };
        let (seconds, frames) = ((end - start).as_secs_f64(), self.frames);
        let (rate, megapixels) = (frames as f64 / seconds, self.pixels as f64 / 1e6 / seconds);
        let noun = if frames == 1 { "frame" } else { "frames" };
        Ok(writeln!(
            self.out,
            "{frames} {noun} in {seconds:.3} s: {rate:.1} frames a second, {megapixels:.1} megapixels a second"
        )?)
    }
}

/// A bar on standard error: redrawn in place on a terminal, else a line every second.
struct Progress {
    on_terminal: bool,
    drawn: Instant,
}

impl Progress {
    const WIDTH: usize = 30;

    fn new() -> Self {
        Self { on_terminal: io::stderr().is_terminal(), drawn: Instant::now() }
    }

    fn update(&mut self, done: usize, total: usize) {
        let (pause, end) = if self.on_terminal { (50, '\r') } else { (1000, '\n') };
        if done < total && self.drawn.elapsed() >= Duration::from_millis(pause) {
            let bar = "#".repeat(Self::WIDTH * done / total);
            eprint!("[{bar:0$}] frame {done} of {total}{end}", Self::WIDTH);
            self.drawn = Instant::now();
        }
    }

    fn clear(&self) {
        if self.on_terminal {
            eprint!("\x1b[K");
        }
    }
}
