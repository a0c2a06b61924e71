//! Starts the modes that the `clinch` program asked for.

use clinch_model::record::{self, MODES_VARIABLE};
use clinch_sys::Table;

use crate::cl::driver::DRIVER;
use crate::cl::{self, Both, Mode};
use crate::{check, crash, stress, trace};

/// Puts a mode's own functions into the table, in front of those that are there.
type Install = fn(&mut Table) -> Option<&'static dyn Mode>;

/// Nearest the driver first. `check` comes after those that add calls, so that it judges only the program's own.
const MODES: [(record::Mode, Install); 3] = [
    (record::Mode::Stress, stress::install),
    (record::Mode::Trace, trace::install),
    (record::Mode::Check, check::install),
];

/// The table through which the program's calls go. `None` if no mode is to run.
pub fn install(driver: &Table) -> Option<Table> {
    let wanted = std::env::var(MODES_VARIABLE).unwrap_or_default();
    let is_wanted = |mode: record::Mode| wanted.split(',').any(|name| name == mode.name());
    let mut table = if is_wanted(record::Mode::Stress) { stress::timed_table(driver) } else { *driver };
    DRIVER.set(table);
    let modes =
        MODES.into_iter().filter(|(mode, _)| is_wanted(*mode)).filter_map(|(_, install)| install(&mut table));
    let mode = modes.reduce(|inner, outer| Box::leak(Box::new(Both(outer, inner))))?;
    cl::install(&mut table, mode);
    crash::take_blame(|in_layer| in_layer.then(|| crash::NO_SETTING.into()));
    Some(table)
}
