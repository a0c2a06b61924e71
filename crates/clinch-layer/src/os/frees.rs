//! How the layer learns that a block of the heap is freed, under each kind of allocator.
//!
//! | Allocator | Seen by |
//! |---|---|
//! | The C library's | the interposed `free` and `realloc`, in which `delete` ends too |
//! | Another shared library | the same, and its other ways to free, whose callers are redirected |
//! | A sanitizer's | its hook |
//! | One in the executable | nothing |

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use clinch_model::region::Span;
use rustix::mm::{self, MprotectFlags};

use super::{elf, objects, observers, page_size};

type SizeOf = unsafe extern "C" fn(*const c_void) -> usize;
type Owns = unsafe extern "C" fn(*const c_void) -> c_int;
/// Each way to free takes the block, and then at most two integers or pointers.
type Free = unsafe extern "C" fn(*mut c_void, usize, usize) -> usize;

enum Allocator {
    Shared { size_of: SizeOf, is_c_library: bool },
    Sanitizer { size_of: SizeOf, owns: Owns },
    Unknown,
}

static ALLOCATOR: OnceLock<Allocator> = OnceLock::new();

/// The functions of a shared allocator that free without calling `free`: every form of `delete`, and its own.
#[rustfmt::skip]
const OTHER_WAYS: [&CStr; 18] = [
    c"_ZdlPv", c"_ZdlPvm", c"_ZdlPvSt11align_val_t", c"_ZdlPvmSt11align_val_t", c"_ZdlPvRKSt9nothrow_t",
    c"_ZdlPvSt11align_val_tRKSt9nothrow_t",
    c"_ZdaPv", c"_ZdaPvm", c"_ZdaPvSt11align_val_t", c"_ZdaPvmSt11align_val_t", c"_ZdaPvRKSt9nothrow_t",
    c"_ZdaPvSt11align_val_tRKSt9nothrow_t",
    c"free_sized", c"free_aligned_sized", c"dallocx", c"sdallocx", c"tc_free", c"mi_free",
];

/// The allocator's address for each of them, or 0 if the program does not get it from there.
static TARGETS: [AtomicUsize; OTHER_WAYS.len()] = [const { AtomicUsize::new(0) }; OTHER_WAYS.len()];

unsafe extern "C" fn redirected<const WAY: usize>(block: *mut c_void, second: usize, third: usize) -> usize {
    // SAFETY: the arguments are the caller's, and callers are redirected here only once the target is set.
    unsafe {
        block_is_freed(block, if OTHER_WAYS[WAY].to_bytes().starts_with(b"_Z") { "delete" } else { "free" });
        std::mem::transmute::<usize, Free>(TARGETS[WAY].load(Relaxed))(block, second, third)
    }
}

macro_rules! redirections {
    ($($way:literal)*) => { [$(redirected::<$way>),*] };
}

static REDIRECTIONS: [Free; OTHER_WAYS.len()] = redirections!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17);

/// # Safety
/// `F` is the type of a pointer to the function of this name.
unsafe fn function<F>(file: elf::Tables, name: &CStr) -> Option<F> {
    // SAFETY: `F` is a pointer to this function, and so one word.
    file.find(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

fn sanitizer() -> Option<Allocator> {
    type Install =
        unsafe extern "C" fn(extern "C" fn(*const c_void, usize), extern "C" fn(*const c_void)) -> c_int;
    extern "C" fn allocated(_: *const c_void, _: usize) {}
    extern "C" fn freed(block: *const c_void) {
        if let Some(Allocator::Sanitizer { size_of, owns }) = ALLOCATOR.get()
            && observers::is_observed_from(block as usize)
            // SAFETY: any address may be asked about, and a block that the sanitizer owns has a size.
            && let Some(size) = unsafe { (owns(block) != 0).then(|| size_of(block)) }
        {
            observers::freed(block as usize..block as usize + size, "free");
        }
    }
    let name = c"__sanitizer_install_malloc_and_free_hooks";
    let (file, _) = elf::first_definition(name)?;
    // SAFETY: these are the types in `sanitizer/allocator_interface.h`, and the layer is never unloaded.
    unsafe {
        let size_of = function(file, c"__sanitizer_get_allocated_size")?;
        let owns = function(file, c"__sanitizer_get_ownership")?;
        (function::<Install>(file, name)?(allocated, freed) != 0)
            .then_some(Allocator::Sanitizer { size_of, owns })
    }
}

fn shared() -> Option<Allocator> {
    elf::first_definition(c"free").filter(|(file, _)| file.is_layer())?;
    let (file, _) = elf::next_definition(c"free")?;
    // SAFETY: this is its type. Only the allocator that frees a block can tell its size.
    let size_of = unsafe { function(file, c"malloc_usable_size") }?;
    let is_c_library = file.find(c"gnu_get_libc_version").is_some();
    for (name, target) in OTHER_WAYS.iter().zip(&TARGETS).filter(|_| !is_c_library) {
        target.store(
            elf::first_definition(name).filter(|found| found.0 == file).map_or(0, |found| found.1),
            Relaxed,
        );
    }
    Some(Allocator::Shared { size_of, is_c_library })
}

/// Finds out which allocator the program has, and sees to it that its frees are observed.
pub fn start() {
    ALLOCATOR.get_or_init(|| sanitizer().or_else(shared).unwrap_or(Allocator::Unknown));
    redirect_new_libraries();
}

/// Whether blocks that go back through `free` and `realloc` are observed.
pub fn are_seen() -> bool {
    !matches!(ALLOCATOR.get(), None | Some(Allocator::Unknown))
}

/// Whether the program has a `delete` of its own, which need not end in `free`.
pub fn delete_is_replaced() -> bool {
    let is_foreign = |(file, _): (elf::Tables, usize)| {
        [c"__gxx_personality_v0", c"__cxa_throw", c"malloc_usable_size"]
            .iter()
            .all(|name| file.find(name).is_none())
    };
    elf::first_definition(OTHER_WAYS[0]).is_some_and(is_foreign)
}

/// Whether the heap has the layout of the C library's.
pub fn heap_is_c_librarys() -> bool {
    matches!(ALLOCATOR.get(), Some(Allocator::Shared { is_c_library: true, .. }))
}

/// The addresses of a block that comes to the interposed `free`, if the allocator behind that can tell.
///
/// # Safety
/// `block` is a live block of that allocator.
#[inline]
pub(super) unsafe fn extent(block: *mut c_void) -> Option<Span> {
    let Some(Allocator::Shared { size_of, .. }) = ALLOCATOR.get() else { return None };
    // SAFETY: the block is a live one of this allocator.
    Some(block as usize..block as usize + unsafe { size_of(block) })
}

/// # Safety
/// `block` is null, or as for [`extent`].
#[inline]
pub(super) unsafe fn block_is_freed(block: *mut c_void, call: &'static str) {
    if !block.is_null() && observers::is_observed_from(block as usize) {
        // SAFETY: the block is a live one of this allocator.
        unsafe { extent(block) }.into_iter().for_each(|span| observers::freed(span, call));
    }
}

/// Sends the calls of [`OTHER_WAYS`] through the layer, in the libraries that were loaded since the last time.
///
/// Exporting those names instead would capture the calls of libraries that have a private `new` and `delete`.
#[inline]
pub fn redirect_new_libraries() {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    if !matches!(ALLOCATOR.get(), Some(Allocator::Shared { is_c_library: false, .. })) {
        return;
    }
    let loads = objects::find_map(|object| Some(object.loads_and_unloads().0)).unwrap_or(0);
    if LOADS.swap(loads, Relaxed) != loads {
        objects::for_each(redirect);
    }
}

fn redirect(object: &objects::Object) {
    let is_wanted = !object.is_driver() && !object.is_layer() && !object.defines(c"malloc_usable_size");
    for import in object.tables().filter(|_| is_wanted).into_iter().flat_map(elf::Tables::imports) {
        let Some(way) = OTHER_WAYS.iter().position(|&name| name == import.name) else { continue };
        // SAFETY: the slot is a word of this object, which stays loaded meanwhile.
        let (slot, target) =
            (unsafe { AtomicUsize::from_ptr(import.slot as *mut usize) }, TARGETS[way].load(Relaxed));
        let now = slot.load(Relaxed);
        // Until its first call, a slot points back into its own object.
        let is_unbound =
            object.contains(now) && object.tables().and_then(|own| own.find(import.name)) != Some(now);
        if target == 0 || !(now == target || is_unbound) {
            continue;
        }
        let page = import.slot / page_size() * page_size();
        let is_sealed = object
            .segments(libc::PT_GNU_RELRO)
            .any(|part| part.contains(&import.slot) && page + page_size() <= part.end);
        // SAFETY: the page holds only what the dynamic linker wrote, and gets its protection back.
        let allow = |access| !is_sealed || unsafe { mm::mprotect(page as _, page_size(), access) }.is_ok();
        if allow(MprotectFlags::READ | MprotectFlags::WRITE) {
            slot.store(REDIRECTIONS[way] as usize, Relaxed);
            allow(MprotectFlags::READ);
        }
    }
}
