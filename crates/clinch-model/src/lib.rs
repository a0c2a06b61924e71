//! What clinch knows about a program, as plain data: no unsafe code, no OpenCL and no I/O.
//!
//! The checker's reasoning has three steps. [`order`] says which commands come before which, and which of them
//! the host has waited for. [`history`] remembers who touched which bytes, and finds pairs that nothing orders.
//! [`suspects`] keeps the pairs that a user event may still put in order.
//!
//! Every table has a fixed limit. Past a limit the model forgets, or assumes more order than there is, so it may
//! miss a race but never invents one.

#![forbid(unsafe_code)]

mod clock;
pub mod finding;
pub mod flushes;
pub mod handles;
pub mod history;
pub mod kernel_source;
pub mod order;
mod origin;
pub mod record;
pub mod region;
pub mod rule;
pub mod stress;
pub mod suspects;
pub mod trace;

pub use finding::{Bytes, Finding, Notice, NoticeKind, Object, Site, StackId};
pub use origin::Origin;
pub use record::Record;
pub use rule::{Rule, Severity};
