//! This process's side of a [trial](clinch_model::trial): copies a launch's memory and code, and sends them away.

pub mod code;
pub mod connection;
pub mod copies;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use clinch_model::trial::DIRECTORY_VARIABLE;

use crate::os::process;

/// Where the `clinch` program listens. It is read before the program can clear its environment.
pub static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

/// The environment in which the program's loader found its drivers.
static ENVIRONMENT: OnceLock<Vec<(OsString, OsString)>> = OnceLock::new();

/// Call this before the loader starts. The program may change its variables later, and NVIDIA's loader cuts
/// `OCL_ICD_FILENAMES` short as it reads it.
pub fn remember_environment() {
    if DIRECTORY.get().is_some() && ENVIRONMENT.get().is_none() {
        let _ = ENVIRONMENT.set(std::env::vars_os().collect());
    }
}

/// Why a launch was not tried.
pub struct Failure {
    /// It follows "because". There is none if the driver is about to refuse the launch itself.
    pub reason: Option<String>,
    /// Whether the kernel's next trial would fail in the same way.
    pub will_repeat: bool,
}

impl Failure {
    pub fn once(reason: impl Into<String>) -> Failure {
        Failure { reason: Some(reason.into()), will_repeat: false }
    }

    fn for_good(reason: impl Into<String>) -> Failure {
        Failure { will_repeat: true, ..Failure::once(reason) }
    }
}

fn locate() {
    std::env::var_os(DIRECTORY_VARIABLE).into_iter().for_each(|path| _ = DIRECTORY.set(path.into()));
}
process::at_load!(locate);
