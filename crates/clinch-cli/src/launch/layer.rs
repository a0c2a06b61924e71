//! Puts the embedded layer where a dynamic linker can load it.

use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, mem, process};

use anyhow::{Context, Result};
use clinch_model::record::{ADDITIONS, LAYER_VARIABLE};

use super::scratch;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.so"));

pub struct Layer {
    path: PathBuf,
    _in_memory: Option<File>,
}

impl Layer {
    /// Writes it into `directory`, or keeps it in memory if code cannot be loaded from there.
    pub fn unpack(directory: &Path) -> Result<Layer> {
        if can_preload_from(directory) {
            let path = directory.join("libclinch_layer.so");
            fs::write(&path, LIBRARY)
                .and_then(|()| scratch::share(&path, 0o644))
                .with_context(|| format!("cannot write {}", path.display()))?;
            return Ok(Layer { path, _in_memory: None });
        }
        let file = in_memory()
            .context("cannot unpack the layer; set TMPDIR to a directory that allows execution")?;
        Ok(Layer {
            path: format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()).into(),
            _in_memory: Some(file),
        })
    }

    /// The variables that bring it into a program, with what the user had put in them.
    pub fn environment(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        // A clinch inside another replaces its layer.
        let outer = env::var_os(LAYER_VARIABLE).unwrap_or_default();
        let lists = ADDITIONS.map(|addition| {
            let ours = addition.item.map_or(self.path.as_os_str(), OsStr::new);
            let before = env::var_os(addition.variable).unwrap_or_default();
            let items = before.as_bytes().split(|&byte| byte == b':').map(OsStr::from_bytes);
            let mut items: Vec<_> = items.filter(|item| !item.is_empty() && *item != outer).collect();
            items.insert(if addition.first { 0 } else { items.len() }, ours);
            (addition.variable, items.join(OsStr::new(":")))
        });
        lists.into_iter().chain([(LAYER_VARIABLE, self.path.clone().into())])
    }
}

fn can_preload_from(directory: &Path) -> bool {
    let bytes = directory.as_os_str().as_bytes();
    // LD_PRELOAD has no way to quote its separators, and expands `$`.
    let Some(name) = CString::new(bytes).ok().filter(|_| !bytes.iter().any(|byte| b" :$".contains(byte)))
    else {
        return false;
    };
    // SAFETY: the result is plain data, and the name is a C string.
    unsafe {
        let mut mount: libc::statvfs = mem::zeroed();
        libc::statvfs(name.as_ptr(), &mut mount) == 0 && mount.f_flag & libc::ST_NOEXEC == 0
    }
}

fn in_memory() -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"libclinch_layer.so".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(LIBRARY)?;
    Ok(file)
}
