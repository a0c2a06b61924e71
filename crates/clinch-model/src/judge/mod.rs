//! The checker's reasoning. Calls, touches of memory and times go in; findings and requests to watch memory come out.
//!
//! A [`Judge`] does nothing to the process itself. What it must know or have done goes through its [`Host`], so a test
//! can play a whole program against it with no driver.
//!
//! These words have one meaning each:
//!
//! | Word | Meaning |
//! |---|---|
//! | pending | Enqueued, and not yet waited for by the program, however early it really finished |
//! | allocation | An outermost buffer or image, or a block of SVM or USM. Sub-buffers and images over a buffer are *views* of one |
//! | storage | The host addresses of an allocation: its `CL_MEM_USE_HOST_PTR` memory, or the block itself |
//! | loan | A range of host memory that a pending command uses |
//! | guard | A range of host memory that the program must not write, or must not touch at all, with the reason |
//! | watch | The way in which a guard is observed. To watch *closely* is to use the expensive methods too |
//! | trial | A run of a launch on copies of its memory, as [`trial`](crate::trial) describes |
//! | unset | Of bytes on the device: nothing has given them a value |
//! | opaque | Of a command: it may use any host memory, as a native kernel may |
//!
//! The modules in the first group below keep the state. Each in the second has the verdicts and the wording of a rule.

mod allocations;
mod callbacks;
mod command_buffers;
mod commands;
mod contents;
mod filter;
mod frames;
mod guard_removal;
mod guards;
mod host;
mod kernels;
mod loans;
mod mappings;
mod objects;
mod occupied;
mod sampling;
mod touches;
mod trials;
mod uses;
mod usm;
mod waits;
mod watch;

mod access_flags;
mod access_in_flight;
mod api_error;
mod argument_mismatch;
mod blocking_in_callback;
mod deadlock;
mod device_race;
mod exit_in_flight;
mod explanations;
mod freed_in_flight;
mod kernel_arg_race;
mod kernel_out_of_bounds;
mod leak;
mod missing_flush;
mod poll_as_sync;
mod transfer_out_of_bounds;
mod uninitialized_read;
mod unmapped_access;
mod use_after_fork;
mod use_after_release;
mod use_after_unmap;
mod use_while_mapped;

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

pub use callbacks::Timing;
pub use commands::{Completion, NewCommand};
pub use deadlock::WaitState;
pub use filter::Filter;
pub use host::{Activation, Callback, Effort, Host, Owner, Protection};
pub use kernels::{ArgumentValue, Declaration, Parameter, Passing, Signature};
pub use objects::Program;
pub use poll_as_sync::PollAnswer;
pub use trials::{Plan, Source};
pub use watch::{Certainty, Coverage, Touch, WATCHPOINTS, Watch, Window, Word};

use crate::flushes::Flushes;
use crate::handles::Handles;
use crate::history::History;
use crate::order::{Order, Point, Stamp};
use crate::region::Span;
use crate::undecided::Undecided;
use crate::{Bytes, Finding, Notice, Origin, Record};
use allocations::{Allocation, AllocationId};

/// All that the checker knows about one process. A method that is named for an event tells it of that event.
pub struct Judge {
    host: &'static dyn Host,
    order: Order,
    flushes: Flushes,
    handles: Handles<objects::Detail>,
    allocations: FxHashMap<AllocationId, Allocation>,
    /// The allocations that have storage, by its address.
    storage_index: BTreeMap<(usize, AllocationId), Span>,
    /// The allocations that have been mapped, and may still be.
    mapped: FxHashSet<AllocationId>,
    host_history: History,
    occupied: occupied::Occupied,
    undecided: Undecided<Finding>,
    /// Oldest first.
    loans: VecDeque<loans::Loan>,
    /// For each queue whose loans have not all been kept: the latest such command, and a span around their memory.
    forgotten_loans: Vec<(Stamp, Span)>,
    /// The latest command that really completed inside its enqueue.
    completed_early: Point,
    /// Oldest first.
    guards: Vec<guards::Guard>,
    watchpoints: [Option<Word>; WATCHPOINTS],
    /// Reads that may not be the program's, with the call that began their guard. A sure one replaces them.
    doubtful_reads: Vec<(Origin, Finding)>,
    frames: Vec<frames::LentFrame>,
    /// The live threads that have called OpenCL, with their stacks.
    callers: FxHashMap<u32, Span>,
    /// The callbacks that have yet to return, by the number of the call that registered each.
    callbacks: FxHashMap<u64, callbacks::Registered>,
    pointers: leak::Pointers,
    sampling: sampling::Sampling,
    waits: waits::Waits,
    pending: exit_in_flight::PendingCommands,
    failures: api_error::Failures,
    /// The pending commands that are opaque.
    opaque: Vec<Stamp>,
    indirect: usm::IndirectLaunches,
    bounds: transfer_out_of_bounds::Bounds,
    /// `None` unless launches are tried.
    trials: Option<Box<trials::Trials>>,
    /// `None` unless this process was forked after its parent had used OpenCL, and has yet to be told so.
    fork: Option<use_after_fork::Fork>,
    /// The program orders commands in some way that the judge does not know.
    order_is_unknown: bool,
    /// A kernel may tell the host of its progress through SVM atomics.
    has_atomics: bool,
    /// Kernels may be given pointers from `malloc`.
    has_system_svm: bool,
    /// How many commands the driver has accepted.
    commands: u64,
    /// The number of the latest call that got a finding.
    last_reported: u64,
    /// Every name that a kernel has had. They are never freed.
    kernel_names: FxHashSet<&'static str>,
    /// What the user has been told is unchecked.
    admitted: Vec<&'static str>,
}

impl Judge {
    /// A judge that has seen nothing yet.
    pub fn new(host: &'static dyn Host) -> Judge {
        macro_rules! empty {
            ($($field:ident)*) => { Judge { host, $($field: Default::default()),* } };
        }
        empty!(order flushes handles allocations storage_index mapped host_history occupied undecided loans forgotten_loans completed_early guards watchpoints
            doubtful_reads frames callers callbacks pointers sampling waits pending failures opaque indirect bounds trials fork order_is_unknown
            has_atomics has_system_svm commands last_reported kernel_names admitted)
    }

    fn report(&mut self, finding: Finding) {
        self.last_reported = self.host.call_without_stack().number;
        self.host.send(Record::Finding(Box::new(finding)));
    }

    /// Says, once, that something goes unchecked, perhaps because of the call `at`.
    fn unchecked(&mut self, what: &'static str, at: Option<Origin>) {
        if !self.admitted.iter().any(|&known| std::ptr::eq(known, what)) {
            self.admitted.push(what);
            let site = at.map(|origin| origin.site("lent", ""));
            self.host.send(Record::Notice(Notice { site, ..Notice::unchecked(what) }));
        }
    }
}

fn host_bytes(span: &Span) -> Bytes {
    Bytes::Host { address: span.start as u64, length: span.len() as u64 }
}
