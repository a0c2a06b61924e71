//! A temporary directory in which the program leaves its records, even after it has changed its user.

use std::fs::{self, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub struct Scratch {
    outer: TempDir,
    inner: PathBuf,
}

impl Scratch {
    pub fn new() -> Result<Scratch> {
        let base = std::path::absolute(env::temp_dir())?;
        Scratch::within(&base).with_context(|| {
            format!("cannot make a directory in {}; set TMPDIR to one that can be written", base.display())
        })
    }

    /// Any user may write in the inner directory, but only the program is told its name, which cannot be listed.
    fn within(base: &Path) -> io::Result<Scratch> {
        let outer = tempfile::Builder::new().prefix("clinch-").tempdir_in(base)?;
        let inner = outer.path().join(format!("{:016x}", RandomState::new().hash_one(())));
        fs::create_dir(&inner)?;
        share(&inner, 0o733)?;
        share(outer.path(), 0o711)?;
        Ok(Scratch { outer, inner })
    }

    /// Where only clinch can write.
    pub fn for_clinch(&self) -> &Path {
        self.outer.path()
    }

    /// Where the program can write too.
    pub fn for_program(&self) -> &Path {
        &self.inner
    }
}

/// Opens a file to other users, if the program can become one. That takes root.
pub fn share(path: &Path, mode: u32) -> io::Result<()> {
    // SAFETY: this only reads the user of the process.
    let mode = if unsafe { libc::geteuid() } == 0 { mode } else { mode & 0o700 };
    fs::set_permissions(path, Permissions::from_mode(mode))
}
