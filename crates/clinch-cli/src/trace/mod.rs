//! `clinch trace`.
//!
//! The [`Recorder`] turns the logs that processes leave into a [`timeline`]. The summary, the Chrome trace and the
//! HTML page are all made from that.

mod chrome;
mod clock;
mod intervals;
pub mod merge;
mod recorder;
mod replay;
pub mod summary;
mod terminal;
pub mod timeline;
mod units;
pub mod waste;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueHint;
use clinch_model::record::Mode;
use clinch_model::trace::CONTENT_VARIABLE;

use crate::launch::{self, Launcher, Reaction};
use crate::report::Collector;
use crate::report::terminal::show_crashes;
use crate::{html, output};
pub use recorder::Recorder;
use summary::Summary;

#[derive(clap::Args)]
pub struct Args {
    /// Write the timeline as Chrome trace JSON, which ui.perfetto.dev opens
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the timeline and the summary as one page that needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Kill the program after this long, and keep what was recorded by then
    #[arg(long, value_name = "SECONDS", value_parser = launch::parse_seconds)]
    timeout: Option<Duration>,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(mut args: Args) -> Result<u8> {
    output::prepare([&mut args.output, &mut args.html], &[], &args.command)?;

    let mut launcher = Launcher::new(&args.command, &[Mode::Trace])?;
    launcher.env(CONTENT_VARIABLE, "1");
    if let Some(limit) = args.timeout {
        launcher.time_limit(limit);
    }
    if output::has_standard_output([&args.output, &args.html]) {
        launcher.stdio(|command| _ = command.stdout(std::io::stderr()));
    }
    let mut recorder = Recorder::attach(&mut launcher)?;
    let mut collector = Collector::default();
    let outcome = launcher.run(|envelope| {
        recorder.absorb(&envelope);
        collector.absorb(envelope);
        Reaction::Continue
    });
    show_crashes(&collector.finish(Vec::new(), outcome.as_ref().ok().map(|outcome| outcome.ending)));
    let outcome = outcome?;
    if !outcome.saw_opencl {
        let program = &args.command[0];
        let cause = launch::obstacle(program).map_or_else(
            || format!("`{}` {} and was never seen calling OpenCL", program.display(), outcome.ending),
            |obstacle| format!("clinch cannot get into `{}`, which {obstacle}", program.display()),
        );
        bail!("nothing was traced: {cause}");
    }

    let timeline = recorder.finish()?;
    let command = args.command.iter().map(|word| word.to_string_lossy().into()).collect();
    let summary = Summary::new(&timeline, command, outcome.ending);
    terminal::show(&summary, &timeline, args.output.is_none() && args.html.is_none());
    let written = [
        args.output.as_ref().map(|path| chrome::write(path, &timeline, &summary)),
        args.html.as_ref().map(|path| html::write_trace(path, &timeline, &summary)),
    ];
    written.into_iter().flatten().collect::<Result<()>>()?;
    Ok(outcome.ending.status())
}
