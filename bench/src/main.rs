//! The clinch library beside plain C and its Rust peers, in turns in one process, with every result checked.

mod checker;
mod cpp;
mod figures;
mod library;
mod measure;
mod peers;
mod plain_c;
mod plot;
mod report;
mod rows;
mod work;
mod workloads;

use anyhow::{Context, Result};
use checker::Checker;
use clap::{Parser, builder::PossibleValuesParser};
use report::{Figure, Row};
use rows::{Contenders, Plan};
use serde_json::json;
use std::{fs::File, num::NonZero, path::PathBuf};

const GROUPS: [&str; 4] = ["curve", "host", "check", "check-short"];

/// Measures the clinch library against plain C. CLINCH_DEVICE chooses the device.
#[derive(Parser)]
struct Options {
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Timed rounds of each row
    #[arg(long, default_value = "15")]
    rounds: NonZero<usize>,
    /// Stage transfers as for a discrete GPU, even on a device that shares the host's memory
    #[arg(long)]
    staged: bool,
    /// Measure nothing, but draw speedup against size in this file, from the results given with --from
    #[arg(long, value_name = "SVG", requires = "from")]
    plot: Option<PathBuf>,
    /// Results that --json has written, one file for each line of the plot
    #[arg(long, value_name = "FILE", requires = "plot")]
    from: Vec<PathBuf>,
    /// Measure only `clinch check --kernels`, on real programs and beside Oclgrind
    #[arg(long, conflicts_with = "rows")]
    kernels: bool,
    /// Run only these rows. `curve` is the trips of every size
    #[arg(value_parser = PossibleValuesParser::new(Plan::rows().map(|row| row.name).chain(GROUPS.map(String::from))))]
    rows: Vec<String>,
    /// Be the program whose time under the checker is measured
    #[arg(long, hide = true)]
    launches: Option<usize>,
    /// Be the short program whose time under the checker is measured
    #[arg(long, hide = true)]
    unit_test: bool,
    /// Be the program with many pending downloads whose time under the checker is measured
    #[arg(long, hide = true)]
    downloads: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(count) = options.launches {
        return checker::launches(count);
    }
    if options.downloads {
        std::process::exit(plain_c::downloads());
    }
    if options.unit_test {
        std::process::exit(plain_c::unit_test());
    }
    if let Some(svg) = &options.plot {
        return plot::write(svg, &options.from);
    }
    let create =
        |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let json = options.json.as_ref().map(create).transpose()?;
    let store = |results| json.map_or(Ok(()), |file| Ok(serde_json::to_writer_pretty(file, &results)?));
    if options.kernels {
        return store(json!({"workloads": workloads::measure(options.rounds.get())?}));
    }
    let chosen = |name: &str| options.rows.is_empty() || options.rows.iter().any(|row| row == name);
    // NVIDIA's loader cuts OCL_ICD_FILENAMES short in place, and children would find fewer drivers.
    let environment = std::env::vars_os().collect();
    let (contenders, rounds) = (Contenders::open(!options.staged)?, options.rounds.get());
    let device = contenders.library.gpu.device();
    println!("{device}, driver {}; medians of {rounds} rounds\n{}", device.driver_version(), Row::HEADING);

    let mut rows = Vec::new();
    let is_chosen = |plan: &Plan| chosen(&plan.name) || plan.trip_bytes.is_some() && chosen("curve");
    let mut plans: Vec<_> = Plan::rows().chain(Plan::rest_of_curve()).filter(is_chosen).collect();
    plans.sort_by_key(|plan| plan.trip_bytes);
    for plan in plans {
        let row = contenders.run(&plan, rounds).with_context(|| format!("in the row {}", plan.name))?;
        println!("{row}");
        rows.push(row.to_json());
    }
    let mut figures = Vec::new();
    if chosen("host") {
        figures.extend(figures::of_library(&contenders.library, rounds)?);
    }
    let wants_checker = chosen("check") || chosen("check-short");
    if let Some(checker) =
        wants_checker.then(|| Checker::find(environment, device.platform())).transpose()?.flatten()
    {
        if chosen("check") {
            figures.extend(checker.on_launches(rounds, device.kind() == clinch::DeviceKind::Cpu)?);
            figures.push(checker.on_downloads(rounds)?);
        }
        figures.push(checker.on_short_program(rounds)?);
    }
    figures.iter().for_each(|figure| println!("{figure}"));

    let figures: Vec<_> = figures.iter().map(Figure::to_json).collect();
    store(json!({"device": device.name(), "platform": device.platform(), "rows": rows, "figures": figures}))
}
