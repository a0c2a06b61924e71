//! The results as a table and as JSON.

use crate::measure::Samples;
use serde_json::{Value, json};
use std::fmt;

pub struct Row {
    pub name: String,
    pub target: Option<f64>,
    /// The size, if the row is a point of the curve of trips.
    pub trip_bytes: Option<usize>,
    /// The baseline, which for most rows is C, then clinch, then any peers.
    pub times: Vec<(String, Samples)>,
}

pub struct Figure {
    pub name: &'static str,
    pub value: f64,
    pub unit: &'static str,
    pub at_most: f64,
}

impl Row {
    pub const HEADING: &str = "row                       baseline      clinch  speedup     quartiles  target";

    /// The other side's median time over ours.
    fn speedup_over(&self, other: &Samples) -> f64 {
        other.median() / self.times[1].1.median()
    }

    fn speedup(&self) -> f64 {
        self.speedup_over(&self.times[0].1)
    }

    /// Each side's quick quartile against the other's slow one.
    fn spread(&self) -> [f64; 2] {
        [0.25, 0.75].map(|share| self.times[0].1.quantile(share) / self.times[1].1.quantile(1.0 - share))
    }

    pub fn to_json(&self) -> Value {
        let peers = self.times[2..]
            .iter()
            .map(|(name, times)| json!({"name": name, "speedup": self.speedup_over(times)}));
        json!({
            "name": self.name,
            "speedup": self.speedup(),
            "spread": self.spread(),
            "target": self.target,
            "trip_bytes": self.trip_bytes,
            "baseline": self.times[0].0,
            "c_seconds": self.times[0].1.median(),
            "clinch_seconds": self.times[1].1.median(),
            "peers": peers.collect::<Vec<_>>(),
        })
    }
}

fn time(samples: &Samples) -> String {
    match samples.median() {
        seconds if seconds < 1e-3 => format!("{:.2} us", seconds * 1e6),
        seconds => format!("{:.2} ms", seconds * 1e3),
    }
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([low, high], speedup) = (self.spread(), self.speedup());
        let (plain, ours, spread) =
            (time(&self.times[0].1), time(&self.times[1].1), format!("{low:.2}-{high:.2}"));
        write!(f, "{:<22}{plain:>12}{ours:>12}{speedup:>9.2}{spread:>14}", self.name)?;
        if let Some(target) = self.target {
            write!(f, "{target:>8} {}", verdict(speedup >= target))?;
        }
        self.times[2..].iter().try_for_each(|(name, times)| {
            write!(f, "\n  against {name:<12}{:>12}{ours:>12}{:>9.2}", time(times), self.speedup_over(times))
        })
    }
}

impl Figure {
    pub fn to_json(&self) -> Value {
        json!({"name": self.name, "value": self.value, "unit": self.unit, "at_most": self.at_most})
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<22}{:>9.2} {:<39}", self.name, self.value, self.unit)?;
        write!(f, "{:>7} {}", self.at_most, verdict(self.value <= self.at_most))
    }
}
