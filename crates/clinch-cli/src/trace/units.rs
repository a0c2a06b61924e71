//! Quantities in words.

use super::timeline::Time;

/// Three digits and the largest unit that leaves a whole part.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 100.0) + usize::from(value < 10.0) };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn time(nanoseconds: Time) -> String {
    scaled(nanoseconds as f64, 1000.0, &["ns", "us", "ms", "s"])
}

pub fn bytes(count: u64) -> String {
    scaled(count as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// So many bytes, and at what speed if they took any time.
pub fn moved(count: u64, nanoseconds: Time) -> String {
    let speed = scaled(count as f64 * 1e9 / nanoseconds as f64, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s"]);
    if nanoseconds > 0 { format!("{} at {speed}", bytes(count)) } else { bytes(count) }
}

pub fn percent(part: Time, whole: Time) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}
