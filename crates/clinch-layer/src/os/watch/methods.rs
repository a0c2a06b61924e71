//! Which methods of watching memory this process can live with.

use std::sync::OnceLock;

use super::observer;
use crate::os::{elf, files, linker, objects};

/// Lists, with commas between them, the methods that are not to be used.
pub const VARIABLE: &str = "CLINCH_CHECK_WITHOUT";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Pages,
    Watchpoints,
    Stepping,
    Comparison,
}

/// The methods that raise signals.
const WITH_SIGNALS: [Method; 3] = [Method::Pages, Method::Watchpoints, Method::Stepping];

static UNWANTED: OnceLock<Vec<Method>> = OnceLock::new();
/// Why this process must get no signal from the checker.
static OBSTACLE: OnceLock<&str> = OnceLock::new();

impl Method {
    pub fn is_allowed(self) -> bool {
        if let Some(obstacle) = OBSTACLE.get().filter(|_| WITH_SIGNALS.contains(&self)) {
            without_signals(obstacle);
            return false;
        }
        // On ARM a watchpoint traps before the access, and again each time the handler returns.
        (self != Method::Watchpoints || cfg!(target_arch = "x86_64")) && is_wanted(self)
    }
}

/// Whether the user has left this method on.
pub fn is_wanted(method: Method) -> bool {
    UNWANTED.get().is_some_and(|unwanted| !unwanted.contains(&method))
}

/// Says that no signal can be used, and why.
pub fn without_signals(reason: &str) {
    observer().unchecked(&format!(
        "{reason}, so early reads of host memory are not seen, and early writes only by comparison"
    ));
}

/// Reads the user's setting, and looks at what kind of process this is.
pub fn choose() -> Result<(), String> {
    if let Some(obstacle) = obstacle() {
        OBSTACLE.get_or_init(|| obstacle);
    }
    let parse = |name: &str| match name {
        "pages" => Ok(Method::Pages),
        "watchpoints" => Ok(Method::Watchpoints),
        "stepping" => Ok(Method::Stepping),
        "comparison" => Ok(Method::Comparison),
        _ => Err(format!(
            "{VARIABLE} names `{name}`, but takes only pages, watchpoints and stepping, or comparison"
        )),
    };
    let list = std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let unwanted = list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(parse)
        .collect::<Result<_, _>>()?;
    UNWANTED.get_or_init(|| unwanted);
    Ok(())
}

fn obstacle() -> Option<&'static str> {
    let is_defined = |name| objects::find_map(|object| object.defines(name).then_some(())).is_some();
    // The checker's handler calls this function, and would enter the sanitizer in the middle of its own work.
    let listing = c"dl_iterate_phdr";
    let is_intercepted =
        elf::first_definition(listing).map(|found| found.1) != objects::in_c_library(listing);
    if !linker::preloaded() {
        Some("clinch is not in LD_PRELOAD and cannot share signals with the program")
    } else if files::status_field("/proc/self/status", "TracerPid").is_some_and(|pid| pid != "0") {
        Some("a debugger is attached and would stop at the checker's signals")
    } else if is_defined(c"_cgo_topofstack") || is_defined(c"crosscall2") {
        // Its scheduler saves a goroutine's flags, the one for stepping too, and restores them on another thread.
        Some("Go's runtime cannot take the checker's signals")
    } else if is_intercepted || is_defined(c"__tsan_init") {
        Some("a thread or memory sanitizer cannot take the checker's signals")
    } else {
        None
    }
}
