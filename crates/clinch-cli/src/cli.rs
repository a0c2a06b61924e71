//! The command line.

use clap::{Parser, Subcommand};

use crate::FAILED;

/// Finds asynchrony bugs in any unmodified OpenCL program.
#[derive(Parser)]
#[command(name = "clinch", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, and report where it breaks OpenCL's rules of order and lifetime
    Check(crate::check::Args),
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
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        FAILED
    })
}
