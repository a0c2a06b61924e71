//! Measurements that are no race against C: what the caller and an idle context pay, and the checker's cost.

use crate::{library::Library, measure::Samples, plain_c, report::Figure};
use anyhow::{Context, Result, ensure};
use std::{env, ffi::OsString, fs, path::Path, process::Command, thread, time::Duration};

const LAUNCHES: usize = 100_000;

/// How long clinch's own threads have run, in seconds. Drivers have threads too, which clinch cannot quieten.
fn processor_time() -> f64 {
    let seconds = |task: fs::DirEntry| {
        let read = |name| fs::read_to_string(task.path().join(name)).ok();
        read("comm").filter(|name| name.starts_with("clinch "))?;
        Some(read("schedstat")?.split(' ').next()?.parse::<f64>().ok()? / 1e9)
    };
    fs::read_dir("/proc/self/task").into_iter().flatten().flatten().filter_map(seconds).sum()
}

pub fn of_library(library: &Library, rounds: usize) -> Result<Vec<Figure>> {
    let held = Samples::new(library.upload_shares(rounds)?).median();
    thread::sleep(Duration::from_millis(200));
    let before = processor_time();
    ensure!(before > 0.0, "the system does not say how long threads have run");
    thread::sleep(Duration::from_secs(1));
    let idle = (processor_time() - before).max(0.0);
    Ok(vec![
        Figure { name: "upload-caller-held", value: 100.0 * held, unit: "% of the upload", at_most: 5.0 },
        Figure { name: "idle-processor", value: 100.0 * idle, unit: "% of a core", at_most: 0.0 },
    ])
}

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

/// The seconds and the peak memory of `baseline/launches.c`, under `checker` if there is one.
fn run_launches(
    environment: &[(OsString, OsString)],
    checker: Option<&Path>,
    count: usize,
) -> Result<(f64, f64)> {
    let this = env::current_exe()?;
    let mut command = Command::new(checker.unwrap_or(&this));
    if checker.is_some() {
        command.args(["check", "--strict", "--"]).arg(&this);
    }
    let output =
        command.args(["--launches", &count.to_string()]).envs(environment.iter().cloned()).output()?;
    ensure!(output.status.success(), "the launches failed: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout)?;
    let seconds = text.lines().find_map(|line| line.parse().ok());
    let peak = text.lines().find_map(|line| line.strip_suffix(" KiB")?.parse().ok());
    seconds.zip(peak).context("the launches printed no figures")
}

/// Needs the `clinch` program beside the benchmark.
pub fn of_checker(
    mut environment: Vec<(OsString, OsString)>,
    platform: &str,
    rounds: usize,
) -> Result<Vec<Figure>> {
    environment.push(("CASE_PLATFORM".into(), platform.into()));
    let checker = env::current_exe()?.with_file_name("clinch");
    if !checker.exists() {
        eprintln!("The checker's cost is left out: copy `clinch` to {} to measure it.", checker.display());
        return Ok(Vec::new());
    }
    let turns = [(None, LAUNCHES), (Some(&*checker), LAUNCHES), (Some(&*checker), 10 * LAUNCHES)];
    let mut runs = [const { Vec::new() }; 3];
    for _ in 0..rounds.div_ceil(4) {
        for ((checker, count), runs) in turns.iter().zip(&mut runs) {
            runs.push(run_launches(&environment, *checker, *count)?);
        }
    }
    let [plain, checked, long] = runs.map(|runs| {
        let (seconds, peaks) = runs.into_iter().unzip();
        (Samples::new(seconds).median(), Samples::new(peaks).median())
    });
    Ok(vec![
        Figure { name: "check-time", value: checked.0 / plain.0, unit: "times the plain run", at_most: 1.5 },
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
