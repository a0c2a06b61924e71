//! What the judge needs from the process that it judges.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Coverage, Filter, Watch, Word};
use crate::region::Span;
use crate::{Finding, Origin, Record};

/// Keeps some pages protected until it is dropped.
pub type Protection = Box<dyn Send>;

/// A callback of the program that a thread is running.
#[derive(Clone, Copy)]
pub struct Callback {
    /// The call that registered it.
    pub registered: Origin,
    /// The object that it was given, which it may use even after the last release.
    pub handle: usize,
}

/// One running call of a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Activation {
    /// Where its part of the stack ends.
    pub end: usize,
    /// Where it returns to.
    pub caller: usize,
}

/// Whose local variable an address on a thread's stack is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    /// The outermost of the frames that are running. A fibre has its own, even if its stack is a local array.
    pub root: usize,
    /// `None` if the address lies below all those frames.
    pub activation: Option<Activation>,
}

/// How hard to look for the block of host memory around an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Only for a block of the heap that starts there. The answer may be wrong.
    Glance,
    /// For any block, which may take milliseconds. The answer is certain.
    Search,
}

/// The process around a [`Judge`](super::Judge). "This thread" is the one that is calling the judge.
pub trait Host: Sync {
    /// The OpenCL call that this thread is making.
    fn call(&self) -> Origin;
    /// The same without its stack, which is expensive to find.
    fn call_without_stack(&self) -> Origin;
    /// Whether an OpenCL call of this thread is in progress, though it may be running a callback.
    fn is_in_call(&self) -> bool;
    /// The callback that this thread is running.
    fn callback(&self) -> Option<Callback>;
    /// The time since the program began to use OpenCL.
    fn age(&self) -> Duration;

    /// Whether the program has ever had a second thread.
    fn has_threads(&self) -> bool;
    /// Whether it has had one, or a callback on another thread has called OpenCL.
    fn calls_may_overlap(&self) -> bool;
    /// Whether this thread is the only one of the program now.
    fn is_only_thread(&self) -> bool;
    /// The system's number for this thread.
    fn thread_id(&self) -> i32;
    /// How many OpenCL calls had been made when this thread was started.
    fn thread_birth(&self) -> u64;
    /// The addresses of this thread's stack.
    fn stack(&self) -> Span;
    /// `None` if this thread's stack cannot be walked as far as `address`, or the thread is running on another one.
    fn owner_of(&self, address: usize) -> Option<Owner>;
    /// Whether the code at `by` is the driver's, running on a thread that it shares with the program.
    fn is_driver(&self, by: &Origin) -> bool;
    /// Whether it may be a kernel's, whose stack does not show the driver.
    fn may_be_kernel(&self, by: &Origin) -> bool;

    /// Where the judge lists the host memory whose frees and touches it wants to hear of.
    fn filter(&self) -> &'static Filter;
    /// Whether the judge hears of blocks that go back to the program's allocator.
    fn sees_frees(&self) -> bool;
    /// The judge is about to rely on hearing of a free.
    fn expect_frees(&self);
    /// Whether some of these addresses belong to no mapping of the process.
    fn is_unmapped(&self, span: &Span) -> bool;
    /// The block of the heap that has this address, if that can be told.
    fn block_at(&self, address: usize, effort: Effort) -> Option<Span>;
    /// Asks that the address of a released handle be kept from reuse for a while.
    fn quarantine(&self, handle: usize);
    /// Whether the block at this address was freed, and cannot have been allocated again.
    fn is_quarantined(&self, address: usize) -> bool;
    /// Counts the program's pointers to each key of `counts`, also on the `other_stacks` of its other threads. `samples`
    /// has an object of each driver. Gives `false` if the program's memory cannot be searched.
    fn count_pointers(
        &self,
        counts: &mut FxHashMap<usize, u64>,
        samples: &[usize],
        other_stacks: &[Span],
    ) -> bool;

    /// A hash of the watched bytes, if they can be read.
    fn hash(&self, watch: &Watch, coverage: Coverage) -> Option<u64>;
    /// Protects the whole pages among the watched bytes, if there are any and that is harmless.
    fn protect(&self, watch: &Watch) -> Option<Protection>;
    /// Puts one of the hardware's watchpoints on a word, or takes it off.
    fn set_watchpoint(&self, register: usize, word: Option<&Word>);
    /// Whether watchpoints work, as far as is known.
    fn has_watchpoints(&self) -> bool;
    /// Has [`review_waits`](super::Judge::review_waits) called now and then. Gives `false` if that cannot be done.
    fn start_watchdog(&self) -> bool;

    /// Passes a finding or a remark on to the user.
    fn send(&self, record: Record);
    /// Passes on a finding that counts unless a [`Record::Withdrawn`] follows, and gives the id for that.
    fn send_provisional(&self, finding: Finding) -> u64;
}
