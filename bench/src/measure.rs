//! Running the sides of a row in turns.

use anyhow::{Context, Result, ensure};
use std::time::{Duration, Instant};

/// Does a row's operations once, checks the result, and gives the time that the operations took. Its argument
/// differs from round to round, so that no result can be left over from the last.
pub type Side<'a> = Box<dyn FnMut(i32) -> Result<Duration> + 'a>;

/// Seconds for one operation, a sample for each round.
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn new(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }

    pub fn quantile(&self, share: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * share).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }
}

pub fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

pub fn ensure_all(values: &[i32], expected: i32) -> Result<()> {
    let wrong = values.iter().fold(values.is_empty(), |wrong, value| wrong | (*value != expected));
    ensure!(!wrong, "the result is not {expected} everywhere");
    Ok(())
}

/// One round warms up. Each later one starts with another side, so that none always follows the same.
pub fn in_turns(
    mut sides: Vec<(&str, Side<'_>)>,
    rounds: usize,
    operations: usize,
) -> Result<Vec<(String, Samples)>> {
    let mut times = vec![Vec::new(); sides.len()];
    for round in 0..=rounds {
        for turn in 0..sides.len() {
            let index = (round + turn) % sides.len();
            let (name, side) = &mut sides[index];
            let time = side(round as i32 + 1).with_context(|| format!("on the {name} side"))?;
            times[index].extend((round > 0).then(|| time.as_secs_f64() / operations as f64));
        }
    }
    Ok(sides.iter().zip(times).map(|((name, _), times)| (name.to_string(), Samples::new(times))).collect())
}
