//! When each command runs, and how the host learns that it has.
//!
//! A [`Command`] is first *held* on the host, then *submitted* to a [`Lane`], then *done*. Device work is held
//! only while something that it depends on is held too, so it mostly goes straight to the driver. Host work is
//! held until its dependencies are done. The driver never sees a user event, and calls nothing back.

mod budget;
mod caller;
mod command;
mod held;
mod history;
mod lane;
mod ledger;
mod placement;
mod room;
mod scheduler;
mod sent;
mod signal;
mod steps;
mod submit_lock;
mod timeline;
mod watcher;
mod workers;

pub(crate) use budget::{Admission, Budget, Ticket, admitting, without_waiting};
pub(crate) use caller::{Caller, catch};
pub(crate) use command::Command;
pub(crate) use held::Completer;
pub(crate) use history::{Dependencies, Dependency, History};
pub(crate) use lane::{Lane, Payload};
pub(crate) use ledger::Ledger;
pub(crate) use placement::{Placement, SideLanes};
pub(crate) use scheduler::{Scheduler, Work};
pub(crate) use sent::Sent;
pub(crate) use signal::{Listener, block_on, block_until, spin_until};
pub(crate) use steps::{OutOfReach, Step};
pub(crate) use submit_lock::{SubmitGuard, SubmitLock};
pub(crate) use workers::{CHECKING, COPYING, STAGING, copy_helpers, spawn};
