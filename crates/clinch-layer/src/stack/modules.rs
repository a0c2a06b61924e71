//! The executable and the libraries of this process.

use std::ffi::{CStr, c_int, c_void};
use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::{intern, rules};

pub const ID_BITS: u32 = 11;

/// A file that held a frame at some time. It keeps its id after it is unloaded.
struct Module {
    base: AtomicUsize,
    sent_by: AtomicU32,
    names: OnceLock<Names>,
}

struct Names {
    /// What the dynamic linker calls it.
    loaded_as: &'static [u8],
    path: &'static [u8],
}

/// Id 0 stands for code outside any file.
static MODULES: [Module; 1 << ID_BITS] =
    [const { Module { base: AtomicUsize::new(0), sent_by: AtomicU32::new(0), names: OnceLock::new() } };
        1 << ID_BITS];
static LAST_ID: AtomicUsize = AtomicUsize::new(0);

/// A loaded file, as the dynamic linker describes it.
#[repr(transparent)]
pub struct Object(libc::dl_phdr_info);

impl Object {
    /// Its name for `dlopen`. The executable's is empty.
    pub fn name(&self) -> &CStr {
        // SAFETY: the dynamic linker keeps the name while the object is loaded.
        if self.0.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(self.0.dlpi_name) } }
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = std::ops::Range<usize>> {
        // SAFETY: the dynamic linker keeps the headers while the object is loaded.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start + header.p_memsz as usize
        })
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    pub fn is_layer(&self) -> bool {
        self.contains(&raw const LAST_ID as usize)
    }

    /// Its `.eh_frame_hdr` section.
    pub(super) fn unwind_index(&self) -> Option<&[u8]> {
        let index = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        self.bytes_from(index.start)?.get(..index.len())
    }

    /// The bytes from `start`, which is in its unwind tables, to the end of that segment.
    pub(super) fn bytes_from(&self, start: usize) -> Option<&[u8]> {
        let segment = self.segments(libc::PT_LOAD).find(|segment| segment.contains(&start))?;
        // SAFETY: the segment is mapped while the object is loaded, and unwind tables do not change.
        Some(unsafe { slice::from_raw_parts(start as *const u8, segment.end - start) })
    }
}

/// Shows `visit` each loaded object until it returns `false`. None can be unloaded meanwhile.
pub fn for_each_object<F: FnMut(&Object) -> bool>(mut visit: F) {
    extern "C" fn each<F: FnMut(&Object) -> bool>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: `visit` is the closure below, and `Object` is a transparent wrapper.
        c_int::from(!unsafe { (*visit.cast::<F>())(&*info.cast()) })
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each::<F>), (&raw mut visit).cast()) };
}

/// Drops what is cached about code, if a library was unloaded since the last time.
pub fn forget_unloaded() {
    static UNLOADS: AtomicU64 = AtomicU64::new(0);
    if LAST_ID.load(Relaxed) != 0 {
        for_each_object(|object| {
            if UNLOADS.swap(object.0.dlpi_subs, Relaxed) != object.0.dlpi_subs {
                rules::forget();
            }
            false
        });
    }
}

/// The id of an object, or 0 when they have run out.
pub fn id(object: &Object) -> u16 {
    let (base, name) = (object.0.dlpi_addr as usize, object.name());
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
        rest @ [b'/', ..] => (&[][..], rest),
        rest => (link_target(c"/proc/self/cwd"), rest),
    };
    let separator: &[u8] = if directory.is_empty() || rest.is_empty() { b"" } else { b"/" };
    let names = Names { loaded_as: keep(&[name.to_bytes()])?, path: keep(&[directory, separator, rest])? };
    module.base.store(base, Relaxed);
    module.names.set(names).ok().map(|()| id)
}

fn link_target(link: &CStr) -> &'static [u8] {
    let Some(target) = intern::reserve_bytes(libc::PATH_MAX as usize) else { return &[] };
    // SAFETY: the buffer has the stated length.
    let length = unsafe { libc::readlink(link.as_ptr(), target.as_mut_ptr().cast(), target.len()) };
    &target[..length.max(0) as usize]
}

fn keep(parts: &[&[u8]]) -> Option<&'static [u8]> {
    let kept = intern::reserve_bytes(parts.iter().map(|part| part.len()).sum())?;
    kept.iter_mut().zip(parts.iter().copied().flatten()).for_each(|(to, from)| *to = *from);
    Some(kept)
}

#[inline(always)]
pub fn base(id: u16) -> usize {
    MODULES[usize::from(id)].base.load(Relaxed)
}

pub fn path(id: u16) -> String {
    String::from_utf8_lossy(MODULES[usize::from(id)].names.get().map_or(&[], |names| names.path)).into_owned()
}

/// The last process that sent this module's record.
pub fn sent_by(id: u16) -> u32 {
    MODULES[usize::from(id)].sent_by.load(Relaxed)
}

pub fn mark_sent(id: u16, pid: u32) {
    MODULES[usize::from(id)].sent_by.store(pid, Relaxed);
}
