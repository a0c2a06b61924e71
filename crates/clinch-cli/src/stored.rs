//! `clinch report`, which shows and merges what earlier runs have stored.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use crate::report::terminal::Terminal;
use crate::report::{Options, json, merge};
use crate::trace::timeline::Timeline;
use crate::{output, trace};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Merge Chrome traces instead of reports, into this file
    #[arg(long, short, value_name = "FILE", conflicts_with = "Options")]
    output: Option<PathBuf>,
    /// Reports from `clinch check --json`, or traces from `clinch trace --output`
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(mut args: Args) -> Result<u8> {
    let inputs: Vec<_> = args.files.iter().collect();
    output::prepare([&mut args.output], &inputs, &[])?;
    if let Some(path) = &args.output {
        return trace::merge::write(path, &args.files).map(|()| 0);
    }
    let (suppressions, baseline) = args.options.prepare(&inputs, &[])?;
    let reports =
        args.files.iter().map(|file| Ok((json::read(file)?, file.as_path()))).collect::<Result<_>>()?;
    let mut report = merge::all(reports, args.options.strict, suppressions);
    baseline.iter().for_each(|baseline| baseline.apply(&mut report));
    Terminal::new(&args.options).conclude(&report);
    args.options.write(&report, || Ok(Timeline::default()))?;
    args.options.status(&report)
}

/// Reads a stored file, which should be `what`.
pub fn read<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    ensure!(
        !text.trim().is_empty(),
        "{} is empty; the run that was to write it may have been killed",
        path.display()
    );
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{} is not {what}", path.display()))
}
