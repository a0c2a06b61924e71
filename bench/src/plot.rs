//! Speedup against the size of a trip, drawn from the JSON of earlier runs.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

const LEFT: f64 = 50.0;
const RIGHT: f64 = 660.0;
const TOP: f64 = 40.0;
const BOTTOM: f64 = 280.0;
const COLOURS: [&str; 4] = ["#2b6cb0", "#c05621", "#2f855a", "#6b46c1"];

/// One run's trips: the bytes and the speedup of each, by size.
struct Curve {
    label: String,
    points: Vec<(f64, f64)>,
}

impl Curve {
    fn of(results: &Value) -> Result<Self> {
        let rows = results["rows"].as_array().context("it has no rows")?;
        let point = |row: &Value| Some((row["trip_bytes"].as_f64()?, row["speedup"].as_f64()?));
        let mut points: Vec<_> = rows.iter().filter_map(point).collect();
        ensure!(
            points.len() > 1,
            "it has fewer than two trips; measure them with `clinch-bench curve --json FILE`"
        );
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let label = results["device"].as_str().context("it names no device")?;
        Ok(Self { label: label.replace('&', "&amp;").replace('<', "&lt;"), points })
    }
}

/// Writes an SVG file with one line for each file of results.
pub fn write(svg: &Path, results: &[PathBuf]) -> Result<()> {
    let read = |path: &PathBuf| Curve::of(&serde_json::from_slice(&fs::read(path)?)?);
    let curves: Result<Vec<_>> = results
        .iter()
        .map(|path| read(path).with_context(|| format!("cannot plot {}", path.display())))
        .collect();
    fs::write(svg, draw(&curves?)?).with_context(|| format!("cannot write {}", svg.display()))
}

/// Both axes are logarithmic.
fn draw(curves: &[Curve]) -> Result<String> {
    let speedups = || curves.iter().flat_map(|curve| &curve.points).map(|(_, speedup)| speedup.log2());
    let (low, high) = (speedups().fold(-1.0, f64::min).floor(), speedups().fold(1.0, f64::max).ceil());
    let x = |bytes: f64| LEFT + (bytes.log2() - 2.0) / 24.0 * (RIGHT - LEFT);
    let y = |speedup: f64| BOTTOM - (speedup.log2() - low) / (high - low) * (BOTTOM - TOP);
    let height = BOTTOM + 34.0 + 18.0 * curves.len() as f64;

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 700 {height}' font-family='sans-serif' font-size='13'>
<rect width='700' height='{height}' fill='#fff'/>
<text x='{LEFT}' y='22' font-weight='bold'>Write, launch, read: speedup over plain C, by size</text>\n"
    );
    for speedup in (low as i32..=high as i32).map(|power| 2_f64.powi(power)) {
        let (y, colour) = (y(speedup), if speedup == 1.0 { "#333" } else { "#ddd" });
        write!(svg, "<path d='M{LEFT} {y:.1}H{RIGHT}' stroke='{colour}'/>")?;
        writeln!(svg, "<text x='{}' y='{:.1}' text-anchor='end'>{speedup}×</text>", LEFT - 8.0, y + 4.0)?;
    }
    for (step, size) in ["4 B", "64 B", "1 KiB", "16 KiB", "256 KiB", "4 MiB", "64 MiB"].iter().enumerate() {
        let x = x((4 << (4 * step)).into());
        writeln!(svg, "<text x='{x:.1}' y='{}' text-anchor='middle'>{size}</text>", BOTTOM + 18.0)?;
    }
    for (index, (curve, colour)) in curves.iter().zip(COLOURS.iter().cycle()).enumerate() {
        let points: Vec<_> = curve
            .points
            .iter()
            .map(|&(bytes, speedup)| format!("{:.1},{:.1}", x(bytes), y(speedup)))
            .collect();
        writeln!(
            svg,
            "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2'/>",
            points.join(" ")
        )?;
        let line = BOTTOM + 42.0 + 18.0 * index as f64;
        writeln!(svg, "<text x='{LEFT}' y='{line}' fill='{colour}'>{}</text>", curve.label)?;
    }
    Ok(svg + "</svg>\n")
}
