//! The symbol tables of loaded files, read in place.
//!
//! `dlsym` cannot serve an interposed function: it allocates, and it frees the message that `dlerror` may be
//! formatting at that very moment. A lookup here calls nothing.

use std::ffi::{CStr, c_char, c_int};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::Elf64_Sym;

// The tags of the dynamic section.
const END: u64 = 0;
const JUMP_SLOTS_SIZE: u64 = 2;
const CLASSIC_HASH: u64 = 4;
const STRINGS: u64 = 5;
const SYMBOLS: u64 = 6;
const RELOCATIONS: u64 = 7;
const RELOCATIONS_SIZE: u64 = 8;
const JUMP_SLOTS: u64 = 23;
const GNU_HASH: u64 = 0x6fff_fef5;
const VERSIONS: u64 = 0x6fff_fff0;

const OLD_VERSION: u16 = 0x8000;
const UNDEFINED: u16 = 0;
/// The types of relocation that store the address of a function for calls to it.
const CALL_RELOCATIONS: [u32; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };

/// The public start of the dynamic linker's `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const [u64; 2],
    next: *const LinkMap,
}

#[repr(C)]
struct Debug {
    version: c_int,
    first: *const LinkMap,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: i64,
}

unsafe extern "C" {
    static _r_debug: Debug;
    static _DYNAMIC: [u64; 2];
}

/// The tables of one loaded file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tables {
    base: usize,
    dynamic: *const [u64; 2],
}

/// A place through which a file calls a function that it names.
pub struct Import {
    pub name: &'static CStr,
    pub slot: usize,
}

impl Tables {
    /// # Safety
    /// `dynamic` is the dynamic section of a file at `base`, which stays loaded while the result is used.
    pub unsafe fn new(base: usize, dynamic: usize) -> Tables {
        Tables { base, dynamic: dynamic as _ }
    }

    fn value(self, tag: u64) -> Option<usize> {
        // SAFETY: the section is read only up to the entry that ends it.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        entries
            .take_while(|entry| entry[0] != END)
            .find(|entry| entry[0] == tag)
            .map(|entry| entry[1] as usize)
    }

    /// The dynamic linker adds the base to these addresses, unless the section is read-only.
    fn table<T>(self, tag: u64) -> Option<*const T> {
        self.value(tag).map(|address| if address < self.base { address + self.base } else { address } as _)
    }

    /// # Safety
    /// The file has a symbol with this index.
    unsafe fn symbol(self, index: usize) -> Option<(&'static CStr, &'static Elf64_Sym)> {
        // SAFETY: the symbol exists, and its name is in the table of strings.
        unsafe {
            let symbol = &*self.table::<Elf64_Sym>(SYMBOLS)?.add(index);
            Some((CStr::from_ptr(self.table::<c_char>(STRINGS)?.add(symbol.st_name as usize)), symbol))
        }
    }

    /// The indices of the symbols that may have this name.
    fn candidates(self, name: &CStr) -> Option<std::ops::Range<usize>> {
        let Some(header) = self.table::<[u32; 4]>(GNU_HASH) else {
            // SAFETY: the second word of a classic hash table counts the symbols.
            return Some(0..unsafe { *self.table::<u32>(CLASSIC_HASH)?.add(1) } as usize);
        };
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the header is followed by a Bloom filter, the buckets, and a word for each hashed symbol whose
        // lowest bit ends a bucket.
        unsafe {
            let [buckets, first_hashed, filter_words, _] = (*header).map(|word| word as usize);
            let starts = header.add(1).cast::<u64>().add(filter_words).cast::<u32>();
            let start = *starts.add((hash as usize).checked_rem(buckets)?) as usize;
            if start < first_hashed.max(1) {
                return None;
            }
            let last = (start..).find(|index| *starts.add(buckets + index - first_hashed) & 1 != 0)?;
            Some(start..last + 1)
        }
    }

    /// The address of the current version of a symbol, if this file defines it.
    pub fn find(self, name: &CStr) -> Option<usize> {
        self.candidates(name)?.find_map(|index| {
            // SAFETY: the index comes from the hash table, and each symbol has a version if any has.
            let ((found, symbol), version) = unsafe {
                (self.symbol(index)?, self.table::<u16>(VERSIONS).map_or(0, |all| *all.add(index)))
            };
            (found == name && symbol.st_shndx != UNDEFINED && version & OLD_VERSION == 0)
                .then(|| self.address(symbol))
        })
    }

    fn address(self, symbol: &Elf64_Sym) -> usize {
        const CHOSEN_AT_RUN_TIME: u8 = 10;
        let address = self.base + symbol.st_value as usize;
        if symbol.st_info & 0xf != CHOSEN_AT_RUN_TIME {
            return address;
        }
        // SAFETY: such a symbol is a function that takes the processor's features and gives the real address.
        unsafe {
            std::mem::transmute::<usize, extern "C" fn(u64) -> usize>(address)(libc::getauxval(
                libc::AT_HWCAP,
            ))
        }
    }

    fn relocations(self, table: u64, size: u64) -> &'static [Relocation] {
        let (Some(start), Some(size)) = (self.table(table), self.value(size)) else { return &[] };
        // SAFETY: the dynamic section gives the table's place and size.
        unsafe { slice::from_raw_parts(start, size / size_of::<Relocation>()) }
    }

    fn import(self, relocation: &Relocation) -> Option<Import> {
        CALL_RELOCATIONS.contains(&relocation.kind).then_some(())?;
        // SAFETY: a relocation of these types names a symbol.
        let (name, _) = unsafe { self.symbol(relocation.symbol as usize) }?;
        Some(Import { name, slot: self.base + relocation.offset })
    }

    /// Every place through which this file calls a function by its name.
    pub fn imports(self) -> impl Iterator<Item = Import> {
        let all =
            [self.relocations(JUMP_SLOTS, JUMP_SLOTS_SIZE), self.relocations(RELOCATIONS, RELOCATIONS_SIZE)];
        all.into_iter().flatten().filter_map(move |relocation| self.import(relocation))
    }

    pub fn is_layer(self) -> bool {
        self.dynamic == &raw const _DYNAMIC
    }
}

/// The files that the process started with, in the order in which symbols are looked up, up to the C library and
/// those of its parts that follow it. None of them is ever unloaded, so no lock is needed.
pub fn first_files() -> impl Iterator<Item = Tables> {
    // SAFETY: the dynamic linker sets up the list before it runs any code, and these entries never leave it.
    let entry = |at: *const LinkMap| unsafe { at.as_ref() };
    // SAFETY: as above.
    let all = std::iter::successors(entry(unsafe { _r_debug.first }), move |file| entry(file.next));
    // Before glibc 2.34, threads and dynamic loading had libraries of their own.
    let mut awaited = [Some(c"gnu_get_libc_version"), Some(c"pthread_setattr_default_np"), Some(c"dlinfo")];
    let files = all
        .filter(|file| !file.dynamic.is_null())
        .map(|file| Tables { base: file.base, dynamic: file.dynamic });
    files.take_while(move |file| {
        let goes_on = awaited.iter().any(Option::is_some);
        for name in awaited.iter_mut().filter(|_| !file.is_layer()) {
            name.take_if(|name| file.find(name).is_some());
        }
        goes_on
    })
}

/// What `ask` says of the name that lazy binding looks up, given the two words that a call leaves for it on the
/// stack. `None` if they are other words, or if the file was loaded after the program had started.
#[cfg(target_arch = "x86_64")]
pub fn lazy_name<T>(link_map: usize, number: usize, ask: impl FnOnce(&CStr) -> T) -> Option<T> {
    // SAFETY: the entries before the C library's never leave the list.
    let entries =
        std::iter::successors(unsafe { _r_debug.first.as_ref() }, |file| unsafe { file.next.as_ref() });
    let file =
        entries.take(first_files().count()).find(|&file| std::ptr::from_ref(file) as usize == link_map)?;
    let file = Tables { base: file.base, dynamic: file.dynamic };
    Some(ask(file.import(file.relocations(JUMP_SLOTS, JUMP_SLOTS_SIZE).get(number)?)?.name))
}

/// The file whose definition of `name` the program gets, and the address.
pub fn first_definition(name: &CStr) -> Option<(Tables, usize)> {
    first_files().find_map(|file| Some((file, file.find(name)?)))
}

/// The definition that the layer's own hides from the program. If the layer is not preloaded, it hides none, and
/// this is the program's.
pub fn next_definition(name: &CStr) -> Option<(Tables, usize)> {
    let mut after_layer = first_files().skip_while(|file| !file.is_layer()).skip(1);
    let defined = |file: Tables| Some((file, file.find(name).filter(|_| !file.is_layer())?));
    after_layer.find_map(defined).or_else(|| first_files().find_map(defined))
}

/// The function behind one of ours. Looking it up calls nothing, so that is safe wherever its first use falls.
pub struct Next(AtomicUsize, &'static CStr);

impl Next {
    pub const fn new(name: &'static CStr) -> Next {
        Next(AtomicUsize::new(0), name)
    }

    #[cold]
    fn look_up(&self) {
        self.0.store(next_definition(self.1).map_or(0, |(_, address)| address), Relaxed);
    }

    /// # Safety
    /// `F` is the type of a pointer to this function, which the C library has.
    #[inline]
    pub unsafe fn get<F: Copy>(&self) -> F {
        if self.0.load(Relaxed) == 0 {
            self.look_up();
        }
        // SAFETY: by the contract the function exists, and `F` is its type.
        unsafe { std::mem::transmute_copy(&self.0.load(Relaxed)) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn lookups_agree_with_the_dynamic_linker() {
        // One plain, one with an old version beside it, one that is chosen at run time, and one that is absent.
        for name in [c"getpid", c"realpath", c"strcmp", c"clinch_no_such_symbol"] {
            // SAFETY: the name is a C string.
            let expected = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize;
            assert_eq!(super::next_definition(name).map_or(0, |found| found.1), expected, "{name:?}");
        }
    }
}
