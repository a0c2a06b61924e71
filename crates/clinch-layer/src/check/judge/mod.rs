//! The checker's state, and its verdicts. Each module adds the methods for one subject.

#![forbid(unsafe_code)]

mod argument_races;
mod arguments;
mod attention;
mod commands;
mod exit;
mod frames;
mod guards;
mod leaks;
mod loans;
mod mappings;
mod misuse;
mod objects;
mod races;
mod stores;
mod touches;
mod waits;

use std::collections::{BTreeMap, VecDeque};

use clinch_model::flushes::Flushes;
use clinch_model::handles::Handles;
use clinch_model::history::History;
use clinch_model::order::Order;
use clinch_model::region::Span;
use clinch_model::suspects::Suspects;
use clinch_model::{Bytes, Finding};
use rustc_hash::{FxHashMap, FxHashSet};

pub use arguments::{Bound, Parameter, Passing, Signature};
pub use commands::{Request, Target, Work};
pub use guards::Window;
pub use mappings::MapIntent;
pub use misuse::Grid;
pub use objects::Detail;
pub use stores::{Image, MemoryFacts, Sharing};
#[cfg(target_arch = "x86_64")]
pub use touches::Certainty;
pub use touches::Touch;
pub use waits::{Answer, Outlook};

use super::watch::watchpoints::Watchpoints;
use crate::{call, channel};

#[derive(Default)]
pub struct Checker {
    order: Order,
    flushes: Flushes,
    handles: Handles<Detail>,
    /// The outermost memory objects and the SVM allocations, by the number of the call that made them.
    stores: FxHashMap<stores::StoreId, stores::Store>,
    /// The stores that have host memory, by its address.
    backed: BTreeMap<(usize, stores::StoreId), Span>,
    /// The stores that have been mapped, and may still be.
    mapped: FxHashSet<stores::StoreId>,
    host_history: History,
    suspects: Suspects<Finding>,
    /// Oldest first.
    loans: VecDeque<loans::Loan>,
    /// Oldest first.
    guards: Vec<guards::Guard>,
    watchpoints: Watchpoints,
    /// Reads that may not be the program's, with the call that began their guard. A sure one replaces them.
    doubts: Vec<(clinch_model::Origin, Finding)>,
    frames: Vec<frames::LentFrame>,
    /// The live threads that have called OpenCL, with their stacks.
    callers: FxHashMap<u32, Span>,
    pointers: leaks::Pointers,
    attention: attention::Attention,
    waits: waits::Waits,
    unwaited: exit::Unwaited,
    misuse: misuse::Misuse,
    /// Commands that may touch any host memory: native kernels, and extensions.
    wild: Vec<clinch_model::order::Stamp>,
    /// The program orders commands by some means that the model does not know.
    order_is_unknown: bool,
    /// A kernel may tell the host of its progress through SVM atomics.
    has_atomics: bool,
    /// Kernels may be given pointers from `malloc`.
    has_system_svm: bool,
    /// The number of the latest call that got a finding.
    last_reported: u64,
}

impl Checker {
    fn report(&mut self, finding: Finding) {
        self.last_reported = call::number();
        channel::report(finding);
    }
}

fn host_bytes(span: &Span) -> Bytes {
    Bytes::Host { address: span.start as u64, length: span.len() as u64 }
}
