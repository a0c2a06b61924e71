//! The `clinch` program: starts a program with the layer inside, collects what the layer learns, and reports it.

use std::process::ExitCode;

#[cfg(supported)]
mod check;
#[cfg(supported)]
mod cli;
#[cfg(supported)]
mod devices;
#[cfg(supported)]
mod explain;
#[cfg(supported)]
mod html;
#[cfg(supported)]
mod job;
#[cfg(supported)]
mod launch;
#[cfg(supported)]
mod manual;
#[cfg(supported)]
mod output;
#[cfg(supported)]
mod questions;
#[cfg(supported)]
mod report;
#[cfg(supported)]
mod stored;
#[cfg(supported)]
mod stress;
#[cfg(supported)]
mod suppress;
#[cfg(supported)]
mod symbols;
#[cfg(supported)]
mod trace;
#[cfg(supported)]
mod trials;

/// The exit status when clinch itself could not do its job.
const FAILED: u8 = 125;

#[cfg(supported)]
fn main() -> ExitCode {
    cli::run().into()
}

#[cfg(not(supported))]
fn main() -> ExitCode {
    eprintln!(
        "error: the clinch tool needs Linux with glibc, on x86-64 or AArch64; the clinch library does not"
    );
    FAILED.into()
}
