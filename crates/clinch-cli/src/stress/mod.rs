//! `clinch stress`: runs a program under the worst legal driver, seed after seed, until it fails.

mod blame;
mod input;
mod runner;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::ValueHint;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clinch_model::stress::{Freedom, Freedoms, Settings};

use crate::launch::{self, Ending};
use crate::output::{printable, say};
use crate::report::counted;
use crate::report::terminal::{Terminal, show_crashes, show_notice};
use blame::Blame;
use runner::{Run, Runner};

const DEFAULT_RUNS: u64 = 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(100);

#[derive(clap::Args)]
pub struct Args {
    /// How many seeds to try [default: 20, or 1 with --seed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// The first seed; each further run takes the next [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Fail a run that takes longer than this [default: 100]
    #[arg(long, value_name = "SECONDS", value_parser = launch::parse_seconds)]
    timeout: Option<Duration>,
    /// Keep the driver from using these freedoms
    #[arg(long, value_name = "FREEDOM", value_delimiter = ',', ignore_case = true, value_parser = freedom())]
    without: Vec<Freedom>,
    /// Let the driver also use `write-back` or `scribble`, which are off unless asked for
    #[arg(long, value_name = "FREEDOM", value_delimiter = ',', ignore_case = true, value_parser = freedom())]
    #[arg(hide_possible_values = true)]
    with: Vec<Freedom>,
    /// After a failure, do not run again to find the freedom that exposed it
    #[arg(long)]
    no_blame: bool,
    /// Do not fail if the program never calls OpenCL
    #[arg(long)]
    allow_no_opencl: bool,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

fn freedom() -> impl TypedValueParser<Value = Freedom> {
    let names = Freedom::ALL.map(|freedom| PossibleValue::new(freedom.name()).help(freedom.meaning()));
    PossibleValuesParser::new(names).try_map(|name| {
        Freedom::ALL
            .into_iter()
            .find(|freedom| freedom.name().eq_ignore_ascii_case(&name))
            .ok_or("no such freedom")
    })
}

pub fn run(args: Args) -> Result<u8> {
    if let Some(both) = args.with.iter().find(|freedom| args.without.contains(freedom)) {
        bail!("`{}` is named by both --with and --without; leave one out", both.name());
    }
    let freedoms = args.with.iter().copied().fold(Freedoms::usual(), Freedoms::with);
    let freedoms = args.without.iter().copied().fold(freedoms, Freedoms::without);
    let runs = args.runs.unwrap_or(if args.seed.is_some() { 1 } else { DEFAULT_RUNS });
    let first = args.seed.unwrap_or(1);
    let last =
        first.checked_add(runs - 1).context("the seeds run past 2^64; give a smaller --seed or --runs")?;

    let mut runner = Runner::new(&args.command, args.timeout.unwrap_or(DEFAULT_TIMEOUT))?;
    let (began, mut remarked) = (Instant::now(), Vec::new());
    for (number, seed) in (1..).zip(first..=last) {
        say(&format!("clinch: run {number} of {runs}, seed {seed}"));
        let settings = Settings { seed, freedoms };
        let run = runner.run(settings)?;
        if let Ending::Interrupted(_) = run.outcome.ending {
            say(&format!("clinch: interrupted, after {} had passed", counted(number - 1, "run")));
            return Ok(run.outcome.ending.status());
        }
        require_opencl(&args, &run)?;
        // That leaks go unchecked in a process that dies is news only to `check`.
        for notice in run.report.notices.iter().filter(|notice| !notice.message.starts_with("leaks in")) {
            if !remarked.contains(&notice.message) {
                remarked.push(notice.message.clone());
                show_notice(notice);
            }
        }
        if run.failed() {
            report_failure(&args, settings, &run);
            if !args.no_blame {
                say("clinch: switching freedoms off in turn, to find the one that exposed this");
                say(&verdict(&blame::find(&mut runner, settings, &run)?));
            }
            return Ok(1);
        }
    }
    say(&format!("clinch: {} passed in {:.1} s", counted(runs, "run"), began.elapsed().as_secs_f64()));
    Ok(0)
}

/// Keeps a run in which nothing was stressed from passing.
fn require_opencl(args: &Args, run: &Run) -> Result<()> {
    let program = &args.command[0];
    if run.outcome.saw_opencl || args.allow_no_opencl {
        return Ok(());
    }
    if let Some(obstacle) = launch::obstacle(program) {
        bail!("nothing was stressed: clinch cannot get into `{}`, which {obstacle}", program.display());
    }
    if !run.failed() {
        bail!(
            "nothing was stressed: `{}` was never seen calling OpenCL\n\
             if it should have, see whether `clinch devices` lists a device; if not, pass `--allow-no-opencl`",
            program.display()
        );
    }
    Ok(())
}

fn report_failure(args: &Args, settings: Settings, run: &Run) {
    let mut terminal = Terminal::default();
    run.report.findings.iter().for_each(|finding| terminal.show(finding));
    show_crashes(&run.report);
    let what = match run.outcome.ending {
        _ if run.stalled() => "stalled on work that was never flushed".into(),
        _ if !run.report.findings.is_empty() => "made the driver fault".into(),
        Ending::TimedOut => format!("{}; if it is only slow, raise --timeout", Ending::TimedOut),
        ending => ending.to_string(),
    };
    say(&format!("clinch: seed {} failed: the program {what}", settings.seed));
    say(&format!("clinch: replay it with: {}", printable(&replay(args, settings.seed))));
}

fn replay(args: &Args, seed: u64) -> String {
    let mut words = vec!["clinch".into(), "stress".into(), "--seed".into(), seed.to_string()];
    for (flag, freedoms) in [("--with", &args.with), ("--without", &args.without)] {
        words.extend(freedoms.iter().flat_map(|freedom| [flag.into(), freedom.name().into()]));
    }
    words.extend(args.timeout.iter().flat_map(|limit| ["--timeout".into(), limit.as_secs_f64().to_string()]));
    words.push("--".into());
    words.extend(args.command.iter().map(|word| word.to_string_lossy().into_owned()));
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
}

fn verdict(blame: &Blame) -> String {
    match blame {
        Blame::Freedoms(freedoms) => {
            let roles = std::iter::once("exposed by").chain(std::iter::repeat("together with"));
            let line = |(role, freedom): (&str, &Freedom)| {
                format!("clinch: {role} `{}`: a driver may {}", freedom.name(), freedom.meaning())
            };
            roles.zip(freedoms).map(line).collect::<Vec<_>>().join("\n")
        }
        Blame::Program => "clinch: no freedom exposed it: the program also fails with all of them off".into(),
        Blame::Chance => {
            "clinch: the failure did not repeat with the same seed, so no freedom can be named; \
                          it depends on the timing of the program's threads, or on something outside it"
                .into()
        }
        Blame::Interrupted => "clinch: interrupted before a freedom was found".into(),
    }
}
