//! Lets the user turn off a means of watching memory that their program cannot live with.

use std::sync::OnceLock;

use crate::channel;

/// Lists, with commas between them, the means that are not to be used.
const VARIABLE: &str = "CLINCH_CHECK_WITHOUT";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Means {
    Pages,
    Watchpoints,
    Stepping,
}

impl Means {
    pub fn is_allowed(self) -> bool {
        // On ARM a watchpoint traps before the access, and again each time the handler returns.
        (self != Means::Watchpoints || cfg!(target_arch = "x86_64")) && !unwanted().contains(&self)
    }
}

pub fn unwanted() -> &'static [Means] {
    static UNWANTED: OnceLock<Vec<Means>> = OnceLock::new();
    let parse = |name: &str| match name {
        "" => None,
        "pages" => Some(Means::Pages),
        "watchpoints" => Some(Means::Watchpoints),
        "stepping" => Some(Means::Stepping),
        _ => {
            channel::fail(format!(
                "{VARIABLE} names `{name}`, but takes only pages, watchpoints and stepping"
            ));
            None
        }
    };
    UNWANTED.get_or_init(|| {
        let list = std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        list.split(',').map(str::trim).filter_map(parse).collect()
    })
}
