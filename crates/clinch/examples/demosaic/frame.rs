//! Bayer frames: read from files, made from photos, and written back in colour.

use crate::{Result, jobs::Job, options::Options};
use clinch::{Context, Pinned, bytemuck};
use image::{ColorType, DynamicImage, ImageError, ImageFormat, ImageReader, ImageResult, RgbImage};
use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
    sync::Arc,
    time::Instant,
};

/// Values from 0 to the frame's `white`.
pub type Rgb = [u16; 3];

/// The filters reach this far, so pixels nearer the edge rest on mirrored samples and are not scored.
const BORDER: usize = 2;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Pattern {
    Rggb,
    Grbg,
    Gbrg,
    Bggr,
}

impl Pattern {
    /// The column and row of red in each 2x2 cell.
    pub fn red_at(self) -> [i32; 2] {
        match self {
            Self::Rggb => [0, 0],
            Self::Grbg => [1, 0],
            Self::Gbrg => [0, 1],
            Self::Bggr => [1, 1],
        }
    }

    /// The channel that the sensor measures at a pixel. Green is one step from red, and blue two.
    fn channel(self, x: usize, y: usize) -> usize {
        let [red_x, red_y] = self.red_at();
        (x + red_x as usize) % 2 + (y + red_y as usize) % 2
    }
}

pub struct Frame {
    pub job: Job,
    pub size: [usize; 2],
    pub pattern: Pattern,
    /// The largest value: 255 or 65535. The decoder stretches any other PGM range to the next of these.
    pub white: u16,
    pub samples: Arc<Pinned<u16>>,
    pub loaded: Instant,
    /// The photo that the mosaic was made from.
    original: Option<Vec<Rgb>>,
}

impl Frame {
    pub fn load(gpu: &Context, job: Job, options: &Options) -> Result<Self> {
        let picture = job.input.as_deref().map_or_else(|| Ok(chart(options.size)), read)?;
        let (size, color) = ([picture.width() as usize, picture.height() as usize], picture.color());
        let is_deep = color.bytes_per_pixel() > color.channel_count();
        let widened = |bytes: Vec<u8>| bytes.into_iter().map(u16::from).collect();
        let values: Vec<u16> = match (color.has_color(), is_deep) {
            (false, false) => widened(picture.into_luma8().into_raw()),
            (false, true) => picture.into_luma16().into_raw(),
            (true, false) => widened(picture.into_rgb8().into_raw()),
            (true, true) => picture.into_rgb16().into_raw(),
        };

        let (pattern, mut samples) = (options.pattern, gpu.pinned(size[0] * size[1])?);
        let original = color.has_color().then(|| values.as_chunks().0.to_vec());
        match &original {
            Some(photo) => {
                samples.iter_mut().zip(measure(photo, size, pattern)).for_each(|(to, from)| *to = from)
            }
            None => samples.copy_from_slice(&values),
        }
        let white = if is_deep { u16::MAX } else { u8::MAX.into() };
        Ok(Self { job, size, pattern, white, samples: Arc::new(samples), loaded: Instant::now(), original })
    }

    /// Demosaicking only fills gaps: what the sensor measured must come through as it was.
    pub fn agrees_with(&self, pixels: &[Rgb]) -> bool {
        measure(pixels, self.size, self.pattern).eq(self.samples.iter().copied())
    }

    /// The peak signal-to-noise ratio in decibels, if there is an original with anything inside its border.
    pub fn psnr(&self, pixels: &[Rgb]) -> Option<f64> {
        let (original, [width, height]) = (self.original.as_ref()?, self.size);
        if width.min(height) <= 2 * BORDER {
            return None;
        }
        let (mut squares, mut count) = (0.0, 0.0);
        for y in BORDER..height - BORDER {
            let row = y * width + BORDER..(y + 1) * width - BORDER;
            for (got, wanted) in pixels[row.clone()].as_flattened().iter().zip(original[row].as_flattened()) {
                squares += f64::from(got.abs_diff(*wanted)).powi(2);
                count += 1.0;
            }
        }
        Some(10.0 * (f64::from(self.white).powi(2) * count / squares).log10())
    }

    /// Writes a PNG as deep as the input.
    pub fn save(&self, pixels: &[Rgb]) -> Result<()> {
        let (path, [width, height]) = (&self.job.output, self.size.map(|side| side as u32));
        let write = |bytes: &[u8], color| {
            image::save_buffer_with_format(path, bytes, width, height, color, ImageFormat::Png)
        };
        // An older file of this name may be a hard link to an input. If it cannot go, writing says why.
        let _ = fs::remove_file(path);
        let written = match self.white {
            u16::MAX => write(bytemuck::cast_slice(pixels), ColorType::Rgb16),
            _ => write(
                &pixels.as_flattened().iter().map(|value| *value as u8).collect::<Vec<_>>(),
                ColorType::Rgb8,
            ),
        };
        Ok(written
            .map_err(|error| format!("cannot write {}: {error}; try another --output", path.display()))?)
    }
}

/// What a sensor behind the pattern records of a picture.
fn measure(pixels: &[Rgb], [width, _]: [usize; 2], pattern: Pattern) -> impl Iterator<Item = u16> {
    let rows = pixels.chunks(width).enumerate();
    rows.flat_map(move |(y, row)| row.iter().enumerate().map(move |(x, pixel)| pixel[pattern.channel(x, y)]))
}

fn read(path: &Path) -> Result<DynamicImage> {
    let problem = match decode(path) {
        Ok((picture, _)) if picture.width() == 0 || picture.height() == 0 => "it has no pixels".into(),
        Ok((picture, false)) => return Ok(picture),
        Ok((_, true)) => {
            "it goes on after its last pixel; keep one image in a file, and no CRLF in a binary one".into()
        }
        Err(ImageError::Limits(_)) => "it would take more than 512 MiB; cut it into tiles".into(),
        Err(error) => format!("{error}; give a complete PGM, PPM or PNG file"),
    };
    Err(format!("cannot read {}: {problem}", path.display()).into())
}

/// The picture, and whether samples are left over, which would mean that it is shifted or not the only one.
fn decode(path: &Path) -> ImageResult<(DynamicImage, bool)> {
    let mut file = BufReader::new(File::open(path)?);
    let bom = "\u{feff}".as_bytes();
    if file.fill_buf()?.starts_with(bom) {
        file.consume(bom.len());
    }
    let reader = ImageReader::new(&mut file).with_guessed_format()?;
    let (is_pnm, picture) = (reader.format() == Some(ImageFormat::Pnm), reader.decode()?);
    Ok((picture, is_pnm && !matches!(file.fill_buf()?.trim_ascii(), [] | [b'#', _, ..])))
}

/// Colour bars that fade to black, above rings that grow finer until the sensor no longer resolves them.
fn chart([width, height]: [u32; 2]) -> DynamicImage {
    const BARS: [[u8; 3]; 7] = [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1]];
    let pixel = |x: u32, y: u32| {
        let (across, down) = (x as f32 / width as f32, y as f32 / height as f32);
        if down < 0.4 {
            let brightness = (255.0 * (1.0 - down / 0.4)) as u8;
            return BARS[(across * BARS.len() as f32) as usize].map(|lit| lit * brightness);
        }
        let radius = (x as f32 - 0.5 * width as f32).hypot(y as f32 - 0.7 * height as f32);
        [(127.5 + 110.0 * (1.5 * radius * radius / width.max(height) as f32).cos()) as u8; 3]
    };
    RgbImage::from_fn(width, height, |x, y| image::Rgb(pixel(x, y))).into()
}
