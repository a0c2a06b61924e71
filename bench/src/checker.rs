//! What `clinch check` costs. The benchmark runs itself as the program that is checked.

use crate::{measure::Samples, plain_c, report::Figure};
use anyhow::{Context, Result, ensure};
use std::{env, ffi::OsString, fs, path::PathBuf, process::Command, time::Instant};

const LAUNCHES: usize = 100_000;
/// A short program may take this much longer under the checker, plus half its plain time.
const SHORT_ALLOWANCE_MS: f64 = 50.0;

/// What the `--launches` child does: prints its seconds, then its peak memory in KiB.
pub fn launches(count: usize) -> Result<()> {
    ensure!(plain_c::launches(count) == 0, "the launches gave a wrong result");
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("the system gives no peak memory")?;
    println!("\n{} KiB", peak.trim_end_matches("kB").trim());
    Ok(())
}

pub struct Checker {
    clinch: PathBuf,
    environment: Vec<(OsString, OsString)>,
}

impl Checker {
    /// `None` unless the `clinch` program lies beside the benchmark.
    pub fn find(mut environment: Vec<(OsString, OsString)>, platform: &str) -> Result<Option<Checker>> {
        environment.push(("CASE_PLATFORM".into(), platform.into()));
        let clinch = env::current_exe()?.with_file_name("clinch");
        if !clinch.exists() {
            eprintln!("The checker's cost is left out: copy `clinch` to {} to measure it.", clinch.display());
            return Ok(None);
        }
        Ok(Some(Checker { clinch, environment }))
    }

    /// The output of the benchmark with these arguments.
    fn run(&self, checked: bool, arguments: &[&str]) -> Result<String> {
        let this = env::current_exe()?;
        let mut command = Command::new(if checked { &self.clinch } else { &this });
        if checked {
            command.args(["check", "--strict", "--"]).arg(&this);
        }
        let output = command.args(arguments).envs(self.environment.iter().cloned()).output()?;
        ensure!(output.status.success(), "{arguments:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// The seconds and the peak memory of `baseline/launches.c`.
    fn run_launches(&self, checked: bool, count: usize) -> Result<(f64, f64)> {
        let text = self.run(checked, &["--launches", &count.to_string()])?;
        let seconds = text.lines().find_map(|line| line.parse().ok());
        let peak = text.lines().find_map(|line| line.strip_suffix(" KiB")?.parse().ok());
        seconds.zip(peak).context("the launches printed no figures")
    }

    /// The time that the checker adds to `baseline/unit_test.c`, from the start of the command to its end.
    pub fn on_short_program(&self, rounds: usize) -> Result<Figure> {
        let mut times = [const { Vec::new() }; 2];
        // The first round fills the driver's cache of kernels.
        for round in 0..=rounds {
            for (checked, times) in [false, true].into_iter().zip(&mut times) {
                let start = Instant::now();
                self.run(checked, &["--unit-test"])?;
                times.extend((round > 0).then(|| 1e3 * start.elapsed().as_secs_f64()));
            }
        }
        let [plain, checked] = times.map(|times| Samples::new(times).median());
        let at_most = (SHORT_ALLOWANCE_MS + plain / 2.0).floor();
        Ok(Figure {
            name: "check-short",
            value: checked - plain,
            unit: "ms more than the plain run",
            at_most,
        })
    }

    /// The time of `baseline/downloads.c` under the checker, over its plain time.
    pub fn on_downloads(&self, rounds: usize) -> Result<Figure> {
        let mut times = [const { Vec::new() }; 2];
        for _ in 0..rounds {
            for (checked, times) in [false, true].into_iter().zip(&mut times) {
                times.push(self.run(checked, &["--downloads"])?.trim().parse()?);
            }
        }
        let [plain, checked] = times.map(|times| Samples::new(times).median());
        Ok(Figure {
            name: "check-downloads",
            value: checked / plain,
            unit: "times the plain run",
            at_most: 2.0,
        })
    }

    pub fn on_launches(&self, rounds: usize, on_cpu: bool) -> Result<Vec<Figure>> {
        let turns = [(false, LAUNCHES), (true, LAUNCHES), (true, 10 * LAUNCHES)];
        let mut runs = [const { Vec::new() }; 3];
        for _ in 0..rounds.div_ceil(4) {
            for ((checked, count), runs) in turns.into_iter().zip(&mut runs) {
                runs.push(self.run_launches(checked, count)?);
            }
        }
        let [plain, checked, long] = runs.map(|runs| {
            let (seconds, peaks) = runs.into_iter().unzip();
            (Samples::new(seconds).median(), Samples::new(peaks).median())
        });
        Ok(vec![
            Figure {
                name: "check-time",
                value: checked.0 / plain.0,
                unit: "times the plain run",
                at_most: if on_cpu { 1.4 } else { 1.2 },
            },
            Figure {
                name: "check-time-10x",
                value: long.0 / checked.0,
                unit: "times, for 10x the launches",
                at_most: 11.0,
            },
            Figure {
                name: "check-memory-10x",
                value: long.1 / checked.1,
                unit: "times, for 10x the launches",
                at_most: 1.05,
            },
        ])
    }
}
