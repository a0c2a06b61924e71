//! Why the layer may have failed to get into a program.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{env, fs};

use object::{Architecture, Object, ObjectSection, ReadCache};

const HOST: Architecture =
    if cfg!(target_arch = "x86_64") { Architecture::X86_64 } else { Architecture::Aarch64 };

/// What keeps a library from being preloaded into `program`, to complete "the program ...".
pub fn obstacle(program: &OsStr) -> Option<&'static str> {
    let file = fs::File::open(locate(program)?).ok()?;
    let mode = file.metadata().ok()?.mode();
    let file = ReadCache::new(file);
    let executable = object::File::parse(&file).ok()?;
    let interpreter = executable.section_by_name(".interp").and_then(|section| section.data().ok());
    if executable.architecture() != HOST {
        Some("is built for another processor, or for 32 bits")
    } else if interpreter.is_none() {
        Some("is linked statically; link it dynamically")
    } else if interpreter.is_some_and(|name| String::from_utf8_lossy(name).contains("ld-musl")) {
        Some("is linked to musl, and clinch needs glibc")
    } else if mode & (libc::S_ISUID | libc::S_ISGID) != 0 {
        Some("is setuid or setgid; run a copy that is not")
    } else {
        None
    }
}

fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
}
