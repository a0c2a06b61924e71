//! The command line.

use crate::frame::Pattern;
use clap::{Parser, value_parser};
use std::path::PathBuf;

const LONGEST_SIDE: u32 = 16_384;
const CHART_FRAMES: u32 = 60;

/// Turns Bayer mosaics into colour pictures on an OpenCL device, by the method of Malvar, He and Cutler.
#[derive(Parser)]
#[command(name = "demosaic", after_help = "CLINCH_DEVICE chooses the device, by index or part of its name.")]
pub struct Options {
    /// PGM, PPM or PNG files of 8 or 16 bits. A grey one is a mosaic. A colour one is mosaicked first, and the
    /// result compared with it [default: a test chart]
    #[arg(value_name = "FILE")]
    pub inputs: Vec<PathBuf>,

    /// The folder for the results, each named NAME-rgb.png; or, for one input, a file that ends in .png
    #[arg(short, long, value_name = "PATH", default_value = "target/demosaic")]
    pub output: PathBuf,

    /// The colours of the top left 2x2 cell, row by row
    #[arg(short, long, value_enum, ignore_case = true, default_value = "rggb")]
    pub pattern: Pattern,

    /// Streams each picture this many times and writes it once [default: 1, or 60 for the test chart]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    repeat: Option<u32>,

    /// The size of the test chart
    #[arg(short, long, value_name = "WxH", default_value = "960x540")]
    #[arg(value_parser = parse_size, conflicts_with = "inputs")]
    pub size: [u32; 2],
}

impl Options {
    pub fn repeat(&self) -> usize {
        self.repeat.unwrap_or(if self.inputs.is_empty() { CHART_FRAMES } else { 1 }) as usize
    }
}

fn parse_size(text: &str) -> Result<[u32; 2], String> {
    let side = |digits: &str| digits.trim().parse().ok().filter(|side| (1..=LONGEST_SIDE).contains(side));
    text.split_once(['x', 'X'])
        .and_then(|(width, height)| Some([side(width)?, side(height)?]))
        .ok_or_else(|| format!("give a width and a height from 1 to {LONGEST_SIDE}, such as 1920x1080"))
}
