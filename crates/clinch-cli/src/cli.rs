//! The command line.

use clap::{Parser, Subcommand};

use crate::FAILED;

const EXIT_STATUS: &str = "\
The program keeps its standard input and output, and clinch reports on standard error. `check` exits with 1 if it \
found an error, and otherwise with the program's status. `stress` exits with 1 if a run failed. Every command exits \
with 125 if clinch itself could not do its job.";

/// Finds asynchrony bugs in any unmodified OpenCL program.
#[derive(Parser)]
#[command(name = "clinch", bin_name = "clinch", version, after_long_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, and report where it breaks OpenCL's rules of order and lifetime
    Check(crate::check::Args),
    /// Run a program under the worst driver that the specification allows, until it fails
    Stress(crate::stress::Args),
    /// Run a program, record a timeline of its calls and commands, and say where the time went
    Trace(crate::trace::Args),
    /// Show stored reports as one, with the ranks that had each finding; or merge stored traces
    Report(crate::stored::Args),
    /// Explain a rule with a wrong and a right example, or `lifetimes`: when a pointer is yours again
    Explain(crate::explain::Args),
    /// List the OpenCL platforms and devices that are installed
    Devices,
    /// Print a script that completes clinch's arguments in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a directory
    #[command(hide = true)]
    ManPages { directory: std::path::PathBuf },
    /// Try the launches of a checked process
    #[command(hide = true)]
    Trials(crate::trials::Args),
}

/// Does what the command line asks, and gives the exit status.
pub fn run() -> u8 {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { FAILED } else { 0 };
        }
    };
    let result = match cli.command {
        Command::Check(args) => crate::check::run(args),
        Command::Stress(args) => crate::stress::run(args),
        Command::Trace(args) => crate::trace::run(args),
        Command::Explain(args) => crate::explain::run(&args),
        Command::Trials(args) => crate::trials::run(&args),
        Command::Report(args) => crate::stored::run(args),
        Command::Devices => crate::devices::run(),
        Command::Completions { shell } => crate::manual::completions(shell),
        Command::ManPages { directory } => crate::manual::man_pages(&directory),
    };
    result.unwrap_or_else(|error| {
        crate::output::error(&format!("{error:#}"));
        FAILED
    })
}
