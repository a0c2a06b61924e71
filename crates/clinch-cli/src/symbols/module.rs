//! The symbols and debug information of one executable or library.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use addr2line::Loader;
use object::{Object, ReadCache};

use crate::report::Frame;
use crate::report::source::real_path;

const DEBUG_ROOT: &str = "/usr/lib/debug";

pub struct Module {
    path: String,
    /// Its separate debug file if it has one, and then the module itself.
    files: Vec<Loader>,
    resolved: HashMap<u64, Vec<Frame>>,
}

impl Module {
    /// A file that is gone or unreadable gives frames with only a module and an address.
    pub fn open(path: &str) -> Module {
        let path = tidy(path);
        let file = real_path(&path);
        let files = debug_file(&file).into_iter().chain([file]);
        let files = files.filter_map(|file| Loader::new_with_sup(&file, supplement(&file)).ok()).collect();
        Module { path, files, resolved: HashMap::new() }
    }

    /// The function at an address, after those that were inlined into it there.
    pub fn frames(&mut self, address: u64) -> &[Frame] {
        self.resolved.entry(address).or_insert_with(|| {
            let bare = Frame { module: Some(self.path.clone()), address: Some(address), ..Frame::default() };
            let mut frames =
                self.files.first().map(|file| from_dwarf(file, address, &bare)).unwrap_or_default();
            let mut outer = Frame { inlined: false, ..frames.pop().unwrap_or(bare) };
            let symbol = self.files.iter().find_map(|file| file.find_symbol(address));
            outer.function =
                outer.function.or(symbol.map(|name| addr2line::demangle_auto(name.into(), None).into()));
            frames.push(outer);
            frames
        })
    }
}

fn from_dwarf(file: &Loader, address: u64, bare: &Frame) -> Vec<Frame> {
    let Ok(mut found) = file.find_frames(address) else { return Vec::new() };
    let frames = std::iter::from_fn(|| found.next().ok()?).map(|frame| {
        let location = frame.location.as_ref();
        Frame {
            function: frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned())),
            file: location.and_then(|location| location.file).map(tidy),
            line: location.and_then(|location| location.line).filter(|&line| line != 0),
            column: location.and_then(|location| location.column).filter(|&column| column != 0),
            inlined: true,
            ..bare.clone()
        }
    });
    frames.collect()
}

/// A path without the `build/../src` that build systems leave in it.
fn tidy(path: &str) -> String {
    let path = Path::new(path);
    let real =
        path.components().any(|part| part == Component::ParentDir).then(|| fs::canonicalize(path).ok());
    real.flatten().unwrap_or_else(|| path.components().collect()).to_string_lossy().into_owned()
}

fn inspect<T>(path: &Path, look: impl FnOnce(&object::File<'_, &ReadCache<File>>) -> Option<T>) -> Option<T> {
    let data = ReadCache::new(File::open(path).ok()?);
    look(&object::File::parse(&data).ok()?)
}

fn build_id(path: &Path) -> Option<Vec<u8>> {
    inspect(path, |file| Some(file.build_id().ok()??.to_vec()))
}

/// Where a debugger would find the debug information that was stripped from a module.
fn debug_file(module: &Path) -> Option<PathBuf> {
    let (directory, name) = (module.parent()?, module.file_name()?);
    // The C library's is large, is in every stack, and would only describe frames that are dropped.
    if name.as_bytes().starts_with(b"libc.so") {
        return None;
    }
    let id = build_id(module);
    let by_id = id.as_deref().and_then(<[u8]>::split_first).map(|(first, rest)| {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        PathBuf::from(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug"))
    });
    let link = inspect(module, |file| Some(OsStr::from_bytes(file.gnu_debuglink().ok()??.0).to_owned()));
    let mirror = Path::new(DEBUG_ROOT).join(directory.strip_prefix("/").unwrap_or(directory));
    let by_link = link
        .iter()
        .flat_map(|link| [directory.join(link), directory.join(".debug").join(link), mirror.join(link)]);
    by_id.into_iter().chain(by_link).find(|file| file.is_file() && file != module && build_id(file) == id)
}

/// The file into which `dwz` moved what several debug files share.
fn supplement(debug_file: &Path) -> Option<PathBuf> {
    let link =
        inspect(debug_file, |file| Some(OsStr::from_bytes(file.gnu_debugaltlink().ok()??.0).to_owned()))?;
    Some(debug_file.parent()?.join(link)).filter(|file| file.is_file())
}
