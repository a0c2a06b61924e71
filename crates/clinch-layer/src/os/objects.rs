//! The executable and the libraries that are loaded now.

use std::ffi::{CStr, c_int, c_void};
use std::slice;

use clinch_model::region::Span;

use super::elf::{self, Tables};

/// How the file names begin of OpenCL's loaders, the drivers, and the compilers that drivers bring.
#[rustfmt::skip]
const DRIVER_FILES: [&str; 17] = [
    "libOpenCL", "libpocl", "libcuda.", "libnvidia-", "libamdocl", "libamd_comgr", "libhsa-", "libigdrcl", "libigc",
    "libintelocl", "libcpu_device", "libtask_executor", "libcommon_clang", "libRusticlOpenCL", "libMesaOpenCL",
    "libLLVM", "libclang-cpp",
];

/// Whether the file with this path is known to be part of a driver.
pub fn is_driver_file(path: &[u8]) -> bool {
    DRIVER_FILES.iter().any(|start| name_begins(path, start))
}

fn name_begins(path: &[u8], start: &str) -> bool {
    path.rsplit(|&byte| byte == b'/').next().is_some_and(|file| file.starts_with(start.as_bytes()))
}

/// A loaded file, as the dynamic linker describes it.
#[repr(transparent)]
pub struct Object(libc::dl_phdr_info);

impl Object {
    /// Its name for `dlopen`. The executable's is empty.
    pub fn name(&self) -> &CStr {
        // SAFETY: the dynamic linker keeps the name while the object is loaded.
        if self.0.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(self.0.dlpi_name) } }
    }

    /// What is added to the addresses in its file.
    pub fn base(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// How many objects the process has loaded so far, and how many it has unloaded.
    pub fn loads_and_unloads(&self) -> (u64, u64) {
        (self.0.dlpi_adds, self.0.dlpi_subs)
    }

    fn segments_with(&self, kind: u32, flags: u32) -> impl Iterator<Item = Span> {
        // SAFETY: the dynamic linker keeps the headers while the object is loaded.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind && header.p_flags & flags == flags).map(
            |header| {
                let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                start..start + header.p_memsz as usize
            },
        )
    }

    /// Its segments of one `PT_` type.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Span> {
        self.segments_with(kind, 0)
    }

    /// From its lowest address to its highest.
    pub fn extent(&self) -> Span {
        self.segments(libc::PT_LOAD).reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    /// Its global variables, and this thread's copy of its thread-local ones.
    pub fn variables(&self) -> impl Iterator<Item = Span> {
        let start = self.0.dlpi_tls_data as usize;
        let local = self
            .segments(libc::PT_TLS)
            .filter(move |_| start != 0)
            .map(move |image| start..start + image.len());
        self.segments_with(libc::PT_LOAD, libc::PF_W).chain(local)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    pub fn is_layer(&self) -> bool {
        self.contains(is_driver_file as *const () as usize)
    }

    /// Whether the name of its file begins so.
    pub fn is_named(&self, start: &str) -> bool {
        name_begins(self.name().to_bytes(), start)
    }

    pub fn is_driver(&self) -> bool {
        is_driver_file(self.name().to_bytes())
    }

    /// Whether it is the C library or the dynamic linker.
    pub fn is_c_library(&self) -> bool {
        self.defines(c"gnu_get_libc_version") || self.defines(c"_dl_allocate_tls")
    }

    /// Its symbol tables, which must not be used once the object may have been unloaded.
    pub(super) fn tables(&self) -> Option<Tables> {
        // SAFETY: this is the object's own dynamic section.
        self.segments(libc::PT_DYNAMIC)
            .next()
            .map(|section| unsafe { Tables::new(self.base(), section.start) })
    }

    pub fn defines(&self, name: &CStr) -> bool {
        self.tables().is_some_and(|tables| tables.find(name).is_some())
    }

    /// Its `.eh_frame_hdr` section.
    pub fn unwind_index(&self) -> Option<&[u8]> {
        let index = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        self.bytes_from(index.start)?.get(..index.len())
    }

    /// The bytes from `start`, which is in its unwind tables, to the end of that segment.
    pub fn bytes_from(&self, start: usize) -> Option<&[u8]> {
        let segment = self.segments(libc::PT_LOAD).find(|segment| segment.contains(&start))?;
        // SAFETY: the segment is mapped while the object is loaded, and unwind tables do not change.
        Some(unsafe { slice::from_raw_parts(start as *const u8, segment.end - start) })
    }
}

/// Gives the first answer of `visit` for a loaded object. None can be unloaded meanwhile.
pub fn find_map<T>(mut visit: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&Object) -> bool;
    extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: `visit` is the closure below, and `Object` is a transparent wrapper.
        c_int::from(unsafe { (*visit.cast::<Visit>())(&*info.cast()) })
    }
    let mut found = None;
    let mut is_found: Visit = &mut |object| {
        found = visit(object);
        found.is_some()
    };
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut is_found).cast()) };
    found
}

/// Shows `visit` each loaded object.
pub fn for_each(mut visit: impl FnMut(&Object)) {
    find_map(|object| {
        visit(object);
        None::<()>
    });
}

/// What `ask` says of the object that has this address.
pub fn at<T>(address: usize, ask: impl Fn(&Object) -> T) -> Option<T> {
    find_map(|object| object.contains(address).then(|| ask(object)))
}

/// The C library's own definition of a symbol, whatever stands in front of it.
pub fn in_c_library(name: &CStr) -> Option<usize> {
    elf::first_definition(c"gnu_get_libc_version")?.0.find(name)
}
