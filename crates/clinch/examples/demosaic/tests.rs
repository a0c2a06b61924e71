//! The example's behaviour on files.

use super::{Options, run};
use clap::Parser;
use image::{ColorType, DynamicImage, GrayImage, ImageBuffer, Luma, Rgb, RgbImage};
use std::{fs, path::PathBuf};

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, picture: impl Into<DynamicImage>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        picture.into().save(self.path(name)).unwrap();
    }

    fn get(&self, name: &str) -> DynamicImage {
        image::open(self.path(name)).unwrap()
    }

    /// What the example prints, or its error. `@name` stands for a path in this folder.
    fn run(&self, line: &str) -> Result<String, String> {
        let words =
            line.split(' ').map(|word| word.strip_prefix('@').map_or(word.into(), |name| self.path(name)));
        let options = Options::try_parse_from(["demosaic".into()].into_iter().chain(words));
        let mut out = Vec::new();
        run(&options.map_err(|error| error.to_string())?, &mut out).map_err(|error| error.to_string())?;
        Ok(String::from_utf8(out).unwrap())
    }
}

fn noise(width: u32, height: u32) -> ImageBuffer<Luma<u16>, Vec<u16>> {
    ImageBuffer::from_fn(width, height, |x, y| {
        Luma([((x + 31 * y + 7).pow(2).wrapping_mul(2_654_435_761) >> 16) as u16])
    })
}

/// The paper's filters as tables, in sixteenths, applied to a mosaic whose cell is spelled like "rggb".
fn reference(mosaic: &ImageBuffer<Luma<u16>, Vec<u16>>, cell: &str) -> ImageBuffer<Rgb<u16>, Vec<u16>> {
    type Filter = [[i64; 5]; 5];
    const GREEN: Filter =
        [[0, 0, -2, 0, 0], [0, 0, 4, 0, 0], [-2, 4, 8, 4, -2], [0, 0, 4, 0, 0], [0, 0, -2, 0, 0]];
    const IN_ROW: Filter =
        [[0, 0, 1, 0, 0], [0, -2, 0, -2, 0], [-2, 8, 10, 8, -2], [0, -2, 0, -2, 0], [0, 0, 1, 0, 0]];
    const OPPOSITE: Filter =
        [[0, 0, -3, 0, 0], [0, 4, 0, 4, 0], [-3, 0, 12, 0, -3], [0, 4, 0, 4, 0], [0, 0, -3, 0, 0]];
    let in_column: Filter = std::array::from_fn(|row| IN_ROW.map(|weights| weights[row]));
    let colour = |x: u32, y: u32| cell.as_bytes()[(y % 2 * 2 + x % 2) as usize];
    let mirrored = |position: i64, side: u32| {
        let period = (2 * i64::from(side) - 2).max(1);
        position.rem_euclid(period).min((-position).rem_euclid(period)) as u32
    };
    let (width, height) = mosaic.dimensions();
    ImageBuffer::from_fn(width, height, |x, y| {
        Rgb(b"rgb".map(|wanted| {
            let filter = match wanted {
                _ if wanted == colour(x, y) => return mosaic[(x, y)][0],
                b'g' => GREEN,
                _ if wanted == colour(x + 1, y) => IN_ROW,
                _ if wanted == colour(x, y + 1) => in_column,
                _ => OPPOSITE,
            };
            let terms = filter.as_flattened().iter().zip(0..).map(|(weight, place)| {
                let (column, row) = (i64::from(x) + place % 5 - 2, i64::from(y) + place / 5 - 2);
                weight * i64::from(mosaic[(mirrored(column, width), mirrored(row, height))][0])
            });
            (terms.sum::<i64>() as f64 / 16.0).round() as u16
        }))
    })
}

#[test]
fn every_pattern_and_size_matches_the_papers_filters() {
    let folder = Folder::new();
    let sizes = [(1, 1), (2, 2), (1, 4), (3, 2), (37, 21)];
    let mut names = String::new();
    for (width, height) in sizes {
        folder.put(&format!("{width}x{height}.png"), noise(width, height));
        names += &format!(" @{width}x{height}.png");
    }
    for cell in ["rggb", "grbg", "gbrg", "bggr"] {
        let printed = folder.run(&format!("-o @out --pattern {}{names}", cell.to_uppercase())).unwrap();
        assert!(printed.contains("5 frames in") && !printed.contains("PSNR"), "{printed}");
        for (width, height) in sizes {
            let got = folder.get(&format!("out/{width}x{height}-rgb.png"));
            assert_eq!(got, reference(&noise(width, height), cell).into(), "{cell}, {width}x{height}");
        }
    }
}

#[test]
fn reused_memory_holds_each_frames_own_result() {
    let folder = Folder::new();
    let flat = |index: u8| RgbImage::from_pixel(37, 21, Rgb([10 * index, 200, 255 - index]));
    (0..8).for_each(|index| folder.put(&format!("{index}.png"), flat(index)));
    let printed =
        folder.run("-o @out -p gbrg -r 2 @0.png @1.png @2.png @3.png @4.png @5.png @6.png @7.png").unwrap();
    assert!(printed.contains("[8/8]") && printed.contains("16 frames in"), "{printed}");
    (0..8).for_each(|index| assert_eq!(folder.get(&format!("out/{index}-rgb.png")), flat(index).into()));
}

#[test]
fn every_kind_of_pgm_keeps_its_white() {
    let folder = Folder::new();
    for maxval in [100_u16, 255, 1023, 4095, 65535] {
        let samples = [maxval, 0, 0, maxval / 2];
        let bytes = samples
            .iter()
            .flat_map(|sample| sample.to_be_bytes().into_iter().skip(usize::from(maxval < 256)));
        let binary: Vec<_> = format!("P5\n2 2\n{maxval}\n").bytes().chain(bytes).collect();
        fs::write(folder.path("binary.PGM"), binary).unwrap();
        let text =
            format!("\u{feff}P2\r\n# a comment\r\n\r\n2 2\r\n{maxval}\r\n{maxval} 0\r\n0 {}", samples[3]);
        fs::write(folder.path("text"), text).unwrap();
        folder.run("-o @. @binary.PGM @text").unwrap();

        let result = folder.get("binary-rgb.png");
        assert_eq!(result, folder.get("text-rgb.png"));
        assert_eq!(result.color(), if maxval < 256 { ColorType::Rgb8 } else { ColorType::Rgb16 });
        for Rgb([red, green, blue]) in result.to_rgb8().pixels() {
            assert!(
                *red == 255 && *green == 0 && (127..=128).contains(blue),
                "{maxval}: {red} {green} {blue}"
            );
        }
    }
}

#[test]
fn a_photo_is_scored_inside_its_border() {
    let folder = Folder::new();
    // The sensor does not see blue at a red position, so the result is flat and wrong in just these two values.
    let mut photo = RgbImage::from_pixel(37, 21, Rgb([50, 100, 150]));
    photo[(10, 10)][2] = 250;
    photo[(0, 0)][2] = 0;
    folder.put("deep.png", DynamicImage::from(photo.clone()).into_rgba16());
    folder.put("photo.ppm", photo);
    folder.put("tiny.png", RgbImage::new(3, 2));
    let psnr = 10.0 * (255.0_f64.powi(2) * 33.0 * 17.0 * 3.0 / 100.0_f64.powi(2)).log10();
    let printed = folder.run("-o @out @photo.ppm @deep.png @tiny.png").unwrap();
    let scores: Vec<_> = printed.lines().filter(|line| line.contains("PSNR")).collect();
    assert_eq!(scores, [&format!("PSNR {psnr:.1} dB"); 2]);
}

#[test]
fn with_no_input_it_draws_a_chart() {
    let folder = Folder::new();
    let printed = folder.run("--size 37x21 -o @new/chart.png").unwrap();
    for part in ["Device: ", "PSNR ", "60 frames in", "frames a second"] {
        assert!(printed.contains(part), "{printed}");
    }
    assert_eq!(folder.get("new/chart.png").to_rgb8().dimensions(), (37, 21));
}

#[test]
fn no_input_or_result_is_overwritten() {
    let folder = Folder::new();
    let grey = |value| GrayImage::from_pixel(2, 2, Luma([value]));
    let inputs = [("a.png", 1), ("a-rgb.png", 2), ("other/a.png", 3)];
    inputs.iter().for_each(|(name, value)| folder.put(name, grey(*value)));
    fs::hard_link(folder.path("a.png"), folder.path("a-rgb-2.png")).unwrap();

    folder.run("-o @other/.. @a.png @a-rgb.png @other/a.png").unwrap();
    assert!(folder.run("-o @other/../a.png @a.png").unwrap_err().contains("is the input"));
    for ((name, value), result) in inputs.into_iter().zip(["a-rgb-2.png", "a-rgb-rgb.png", "a-rgb-3.png"]) {
        assert_eq!(folder.get(name), grey(value).into());
        assert_eq!(folder.get(result), RgbImage::from_pixel(2, 2, Rgb([value; 3])).into());
    }
}

#[test]
fn bad_files_are_named_and_the_others_are_done() {
    let folder = Folder::new();
    let bad = [
        ("empty.png", ""),
        ("notes.txt", "hello"),
        ("short.pgm", "P5 4 4 255\nab"),
        ("two.pgm", "P5 1 1 255\naP5 1 1 255\nb"),
        ("crlf.pgm", "P5\r\n1 1\r\n255\r\na"),
        ("none.pgm", "P5 0 0 255\n"),
    ];
    bad.iter().for_each(|(name, contents)| fs::write(folder.path(name), contents).unwrap());
    fs::write(folder.path("huge.pgm"), "P5 100000 100000 255\n").unwrap();
    folder.put("good.png", noise(2, 2));

    let error = folder
        .run("-o @out @empty.png @notes.txt @good.png @short.pgm @two.pgm @crlf.pgm @none.pgm @huge.pgm @gone.png")
        .unwrap_err();
    for part in bad.map(|(name, _)| name).into_iter().chain(["huge.pgm: it would take more than", "gone.png"])
    {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 1);
    assert_eq!(folder.get("out/good-rgb.png"), reference(&noise(2, 2), "rggb").into());
}

#[test]
fn bad_options_say_what_to_give() {
    let folder = Folder::new();
    fs::write(folder.path("file"), "").unwrap();
    for (line, advice) in [
        ("--size 0x5", "such as 1920x1080"),
        ("--size 99999x2", "from 1 to 16384"),
        ("--repeat 0", "1.."),
        ("--pattern rgb", "rggb, grbg, gbrg, bggr"),
        ("-o @one.png @a.png @b.png", "give --output a folder"),
        ("-o @file/below", "cannot make the folder"),
    ] {
        let error = folder.run(line).unwrap_err();
        assert!(error.contains(advice), "{line}: {error}");
    }
}
