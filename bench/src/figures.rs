//! Measurements that are no race against C: what the caller and an idle context pay.

use crate::{library::Library, measure::Samples, report::Figure};
use anyhow::{Result, ensure};
use std::{fs, thread, time::Duration};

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
