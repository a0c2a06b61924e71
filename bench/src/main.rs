//! The clinch library beside plain C and its Rust peers, in turns in one process, with every result checked.

mod checker;
mod figures;
mod library;
mod measure;
mod peers;
mod plain_c;
mod report;
mod rows;
mod work;

use anyhow::{Context, Result};
use checker::Checker;
use clap::{Parser, builder::PossibleValuesParser};
use report::{Figure, Row};
use rows::{Contenders, ROWS};
use serde_json::json;
use std::{fs::File, num::NonZero, path::PathBuf};

/// Measures the clinch library against plain C. CLINCH_DEVICE chooses the device.
#[derive(Parser)]
struct Options {
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Timed rounds of each row
    #[arg(long, default_value = "15")]
    rounds: NonZero<usize>,
    /// Run only these rows
    #[arg(value_parser = PossibleValuesParser::new(ROWS.map(|row| row.0).into_iter().chain(["host", "check", "check-short"])))]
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
    let create =
        |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let json = options.json.as_ref().map(create).transpose()?;
    let chosen = |name: &str| options.rows.is_empty() || options.rows.iter().any(|row| row == name);
    // NVIDIA's loader cuts OCL_ICD_FILENAMES short in place, and children would find fewer drivers.
    let environment = std::env::vars_os().collect();
    let (contenders, rounds) = (Contenders::open()?, options.rounds.get());
    let device = contenders.library.gpu.device();
    println!("{device}, driver {}; medians of {rounds} rounds\n{}", device.driver_version(), Row::HEADING);

    let mut rows = Vec::new();
    for row in ROWS.into_iter().filter(|row| chosen(row.0)) {
        let row = contenders.run(row, rounds).with_context(|| format!("in the row {}", row.0))?;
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
    let results =
        json!({"device": device.name(), "platform": device.platform(), "rows": rows, "figures": figures});
    json.map_or(Ok(()), |file| Ok(serde_json::to_writer_pretty(file, &results)?))
}
