//! Stacks the modes that the `clinch` program asked for.

use clinch_model::record::{MODES_VARIABLE, Mode};
use clinch_sys::Table;

type Install = fn(&'static Table) -> Table;

/// Nearest the driver first. `check` comes last, so that it judges only calls that the program itself made.
#[rustfmt::skip]
const MODES: &[(Mode, Install)] = &[
    (Mode::Stress, crate::stress::install),

    // Mode::Trace

    (Mode::Check, crate::check::install),
];

/// The table through which the program's calls go.
pub fn install(driver: &'static Table) -> &'static Table {
    let wanted = std::env::var(MODES_VARIABLE).unwrap_or_default();
    MODES
        .iter()
        .filter(|(mode, _)| wanted.split(',').any(|name| name == mode.name()))
        .fold(driver, |next, (_, install)| Box::leak(Box::new(install(next))))
}
