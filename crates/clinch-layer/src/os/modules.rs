//! Numbers for the executable and the libraries that stack frames lie in.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::objects::{self, Object};
use super::unwind;

pub const ID_BITS: u32 = 11;

/// A file that held a frame at some time. It keeps its id after it is unloaded.
struct Module {
    base: AtomicUsize,
    sent_by: AtomicU32,
    names: OnceLock<Names>,
}

struct Names {
    /// What the dynamic linker calls it.
    loaded_as: Vec<u8>,
    path: Vec<u8>,
}

/// Id 0 stands for code outside any file.
static MODULES: [Module; 1 << ID_BITS] =
    [const { Module { base: AtomicUsize::new(0), sent_by: AtomicU32::new(0), names: OnceLock::new() } };
        1 << ID_BITS];
static LAST_ID: AtomicUsize = AtomicUsize::new(0);

/// Drops what is cached about code, if a library was unloaded since the last time.
pub fn forget_unloaded() {
    static UNLOADS: AtomicU64 = AtomicU64::new(0);
    if LAST_ID.load(Relaxed) != 0
        && let Some((_, unloads)) = objects::find_map(|object| Some(object.loads_and_unloads()))
        && UNLOADS.swap(unloads, Relaxed) != unloads
    {
        unwind::forget();
    }
}

/// The id of an object, or 0 when they have run out.
pub fn id(object: &Object) -> u16 {
    let (base, name) = (object.base(), object.name());
    let same = |module: &Module| {
        module.names.get().is_some_and(|names| names.loaded_as == name.to_bytes())
            && module.base.load(Relaxed) == base
    };
    let known = MODULES.iter().take(LAST_ID.load(Relaxed) + 1).position(same);
    known.or_else(|| add(base, name)).unwrap_or(0) as u16
}

fn add(base: usize, name: &CStr) -> Option<usize> {
    let id = LAST_ID.fetch_add(1, Relaxed) + 1;
    let module = MODULES.get(id)?;
    // The name may be relative to a directory that the process is about to leave, so ask where the file is now.
    let (directory, rest) = match name.to_bytes() {
        [] => (link_target(c"/proc/self/exe"), &[][..]),
        rest @ [b'/', ..] => (Vec::new(), rest),
        rest => (link_target(c"/proc/self/cwd"), rest),
    };
    let separator: &[u8] = if directory.is_empty() || rest.is_empty() { b"" } else { b"/" };
    let names = Names { loaded_as: name.to_bytes().into(), path: [&directory, separator, rest].concat() };
    module.base.store(base, Relaxed);
    module.names.set(names).ok().map(|()| id)
}

fn link_target(link: &CStr) -> Vec<u8> {
    rustix::fs::readlink(link, Vec::new()).map(|target| target.into_bytes()).unwrap_or_default()
}

#[inline(always)]
pub fn base(id: u16) -> usize {
    MODULES[usize::from(id)].base.load(Relaxed)
}

pub fn path(id: u16) -> String {
    String::from_utf8_lossy(MODULES[usize::from(id)].names.get().map_or(&[], |names| &names.path))
        .into_owned()
}

pub fn is_driver(id: u16) -> bool {
    MODULES[usize::from(id)].names.get().is_some_and(|names| objects::is_driver_file(&names.path))
}

/// The last process that sent this module's record.
pub fn sent_by(id: u16) -> u32 {
    MODULES[usize::from(id)].sent_by.load(Relaxed)
}

pub fn mark_sent(id: u16, pid: u32) {
    MODULES[usize::from(id)].sent_by.store(pid, Relaxed);
}
