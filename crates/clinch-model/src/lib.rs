//! What clinch knows about a program, as plain data: no unsafe code, no calls to OpenCL, no clock and no I/O.
//!
//! [`command`] describes one command. [`order`] says which commands come before which, and which of them the host has
//! waited for. [`history`] remembers who used which bytes, and finds pairs that nothing orders. [`undecided`] keeps the
//! pairs that a user event may still put in order. [`judge`] puts these together, and applies the checker's rules.

#![forbid(unsafe_code)]

mod clock;
pub mod command;
pub mod finding;
pub mod flushes;
pub mod handles;
pub mod history;
pub mod judge;
pub mod kernel_source;
pub mod limits;
pub mod order;
mod origin;
pub mod record;
pub mod region;
pub mod rule;
pub mod stress;
pub mod trace;
pub mod trial;
pub mod undecided;

pub use finding::{Bytes, Finding, Notice, NoticeKind, Object, Site, StackId};
pub use origin::Origin;
pub use record::Record;
pub use rule::{Rule, Severity};
