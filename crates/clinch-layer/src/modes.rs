//! Stacks the modes that the `clinch` program asked for.

use clinch_model::record::{MODES_VARIABLE, Mode};
use clinch_sys::Table;

type Install = fn(&'static Table) -> Table;

/// Nearest the driver first. `check` comes after those that add calls, so that it judges only the program's own.
const MODES: &[(Mode, Install)] = &[
    (Mode::Stress, crate::stress::install),
    (Mode::Trace, crate::trace::install_commands),
    (Mode::Check, crate::check::install),
    // Unless `check` has put this half into its own table.
    (Mode::Trace, crate::trace::install_calls),
];

/// The table through which the program's calls go.
pub fn install(driver: &'static Table) -> &'static Table {
    let wanted = std::env::var(MODES_VARIABLE).unwrap_or_default();
    MODES
        .iter()
        .filter(|(mode, _)| wanted.split(',').any(|name| name == mode.name()))
        .fold(driver, |next, (_, install)| Box::leak(Box::new(install(next))))
}
