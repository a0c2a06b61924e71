//! Follows a program into children that it starts with an environment of its own making.
//!
//! Test runners often pass a child only a few variables, or replace `LD_PRELOAD`. Its calls would go unchecked
//! without a word, so the layer's variables are put back. This may run after `vfork`, and so allocates nothing.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::{env, ptr};

use clinch_model::record::{ADDITIONS, Addition, LAYER_VARIABLE, VARIABLE_PREFIX};

use crate::os::elf::Next;
use crate::os::process::at_load;

type Strings = *const *const c_char;

/// A child with more variables than this, or with longer lists, is left as it is.
const MOST_VARIABLES: usize = 1024;
const LONGEST_LIST: usize = 2048;

/// What this process was started with.
struct Inherited {
    layer: Vec<u8>,
    /// The layer's own variables, as `NAME=value`.
    settings: Vec<CString>,
}

static INHERITED: OnceLock<Option<Inherited>> = OnceLock::new();

unsafe extern "C" {
    static mut environ: Strings;
}

/// # Safety
/// `strings` is null, or a list of C strings that ends in null and outlives `'a`.
unsafe fn entries<'a>(strings: Strings) -> impl Iterator<Item = &'a CStr> + Clone {
    // SAFETY: the list is read only up to its end.
    let at = move |index| unsafe { *strings.add(index) };
    let pointers = (0..).take_while(move |_| !strings.is_null()).map(at);
    // SAFETY: each is a C string.
    pointers.take_while(|entry| !entry.is_null()).map(|entry| unsafe { CStr::from_ptr(entry) })
}

fn value_of<'a>(entry: &'a CStr, name: &[u8]) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
}

fn name_of(entry: &CStr) -> &[u8] {
    entry.to_bytes().split(|&byte| byte == b'=').next().unwrap_or_default()
}

/// Writes the entry for a list that lacks the layer's item into `room`. `None` if it has it, or will not fit.
fn extended<'a>(addition: &Addition, layer: &[u8], list: &[u8], room: &'a mut [u8]) -> Option<&'a CStr> {
    let item = addition.item.map_or(layer, str::as_bytes);
    if list.windows(item.len()).any(|window| window == item) {
        return None;
    }
    let separator: &[u8] = if list.is_empty() { b"" } else { b":" };
    let (first, last) = if addition.first { (item, list) } else { (list, item) };
    let parts = [addition.variable.as_bytes(), b"=", first, separator, last, b"\0"];
    let room = room.get_mut(..parts.iter().map(|part| part.len()).sum())?;
    room.iter_mut().zip(parts.into_iter().flatten()).for_each(|(to, from)| *to = *from);
    CStr::from_bytes_with_nul(room).ok()
}

/// Calls `start` with the environment `given`, completed if it needs to be.
///
/// # Safety
/// As for [`entries`].
unsafe fn with_layer(given: Strings, start: impl FnOnce(Strings) -> c_int) -> c_int {
    let mut rooms = [[0; LONGEST_LIST]; ADDITIONS.len()];
    // SAFETY: `given` is null or such a list.
    let before = unsafe { entries(given) };
    let lookup = |name: &[u8]| before.clone().find_map(|entry| value_of(entry, name));
    // Another layer's path means that a clinch inside this one has made its own arrangements.
    let ours = |inherited: &&Inherited| {
        lookup(LAYER_VARIABLE.as_bytes()).is_none_or(|layer| layer == inherited.layer)
    };
    let Some(inherited) = INHERITED.get().and_then(Option::as_ref).filter(ours) else { return start(given) };

    let mut lists = [None; ADDITIONS.len()];
    for ((list, addition), room) in lists.iter_mut().zip(&ADDITIONS).zip(&mut rooms) {
        *list = extended(
            addition,
            &inherited.layer,
            lookup(addition.variable.as_bytes()).unwrap_or_default(),
            room,
        );
    }
    let settings =
        inherited.settings.iter().map(CString::as_c_str).filter(|entry| lookup(name_of(entry)).is_none());
    let added = settings.chain(lists.into_iter().flatten());
    if added.clone().next().is_none() || before.clone().count() + added.clone().count() >= MOST_VARIABLES {
        return start(given);
    }
    let kept =
        before.clone().filter(|entry| lists.iter().flatten().all(|list| name_of(list) != name_of(entry)));
    let mut completed = [MaybeUninit::uninit(); MOST_VARIABLES];
    for (slot, entry) in completed.iter_mut().zip(kept.chain(added).map(CStr::as_ptr).chain([ptr::null()])) {
        slot.write(entry);
    }
    start(completed.as_ptr().cast())
}

macro_rules! interpose {
    ($($name:ident $symbol:literal ($($parameter:ident: $type:ty),*);)*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($parameter: $type,)* environment: Strings) -> c_int {
                // SAFETY: the arguments are the caller's.
                unsafe { internal::$name($($parameter,)* environment) }
            }
        )*

        /// Private copies of the exports, which a definition in the executable cannot replace.
        mod internal {
            use super::*;
            $(pub unsafe fn $name($($parameter: $type,)* environment: Strings) -> c_int {
                static NEXT: Next = Next::new($symbol);
                // SAFETY: this is its type, the arguments are the caller's, and the environment outlives the call.
                unsafe {
                    let next = NEXT.get::<unsafe extern "C" fn($($type,)* Strings) -> c_int>();
                    with_layer(environment, |environment| next($($parameter,)* environment))
                }
            })*
        }
    };
}

interpose! {
    execve c"execve" (path: *const c_char, arguments: Strings);
    execvpe c"execvpe" (file: *const c_char, arguments: Strings);
    fexecve c"fexecve" (file: c_int, arguments: Strings);
    posix_spawn c"posix_spawn" (pid: *mut c_void, path: *const c_char, actions: *const c_void, attributes: *const c_void, arguments: Strings);
    posix_spawnp c"posix_spawnp" (pid: *mut c_void, file: *const c_char, actions: *const c_void, attributes: *const c_void, arguments: Strings);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: this is what `execv` is defined to do.
    unsafe { internal::execve(path, arguments, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: this is what `execvp` is defined to do.
    unsafe { internal::execvpe(file, arguments, environ) }
}

fn remember() {
    INHERITED.get_or_init(|| {
        let layer = env::var_os(LAYER_VARIABLE).filter(|layer| !layer.is_empty())?.into_vec();
        // SAFETY: nothing changes the environment while a library starts.
        let settings = unsafe { entries(environ) }
            .filter(|entry| entry.to_bytes().starts_with(VARIABLE_PREFIX.as_bytes()));
        Some(Inherited { layer, settings: settings.map(CString::from).collect() })
    });
}
at_load!(remember);
