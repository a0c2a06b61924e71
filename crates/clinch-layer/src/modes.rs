//! Stacks the modes that the `clinch` program asked for.

use clinch_model::record::{MODES_VARIABLE, Mode};
use clinch_model::region::Span;
use clinch_sys::Table;

use crate::os::crash;
use crate::os::interpose::memory;
use crate::stress;

type Install = fn(&'static Table) -> Table;

/// Nearest the driver first. `check` comes after those that add calls, so that it judges only the program's own.
const MODES: &[(Mode, Install)] = &[
    (Mode::Stress, install_stress),
    (Mode::Trace, crate::trace::install_commands),
    (Mode::Check, crate::check::install),
    // Unless `check` has put this half into its own table.
    (Mode::Trace, crate::trace::install_calls),
];

fn install_stress(next: &'static Table) -> Table {
    struct Frees;
    impl memory::Observer for Frees {
        fn is_interested_from(&self, _: usize) -> bool {
            stress::watches_frees()
        }

        fn freed(&self, span: Span, call: &'static str) {
            stress::memory_freed(span, call);
        }
    }
    memory::observe(&Frees);
    // Here the layer plays the driver, and faults on freed memory as a driver would.
    crash::take_blame(|_| None);
    stress::install(next)
}

/// The table through which the program's calls go.
pub fn install(driver: &'static Table) -> &'static Table {
    let wanted = std::env::var(MODES_VARIABLE).unwrap_or_default();
    let table = MODES
        .iter()
        .filter(|(mode, _)| wanted.split(',').any(|name| name == mode.name()))
        .fold(driver, |next, (_, install)| Box::leak(Box::new(install(next))));
    crash::take_blame(|in_layer| in_layer.then(|| crash::NO_SETTING.into()));
    table
}
