//! A [`Host`] whose memory, clock and calls the test controls.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use clinch_model::judge::{Callback, Coverage, Effort, Filter, Host, Owner, Protection, Watch, Word};
use clinch_model::region::Span;
use clinch_model::{Finding, Origin, Record, StackId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct State {
    pub call: Origin,
    pub callback: Option<Callback>,
    pub has_threads: bool,
    /// The addresses that have been stored to, in order. A hash counts those in its range.
    pub stores: Vec<usize>,
    /// Every range that the judge has hashed or protected.
    pub handled: Vec<Span>,
    pub records: Vec<Record>,
    /// The blocks whose bounds can be found.
    pub heap: Vec<Span>,
}

#[derive(Default)]
pub struct Process {
    state: Mutex<State>,
}

impl Process {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The program begins a call, from a place of its own.
    pub fn enter(&self, call: &'static str) {
        let mut state = self.state();
        let number = state.call.number + 1;
        state.call = Origin { call, stack: StackId(number as u32), thread: 1, number };
    }
}

thread_local!(static FILTER: &'static Filter = Box::leak(Box::default()));

impl Host for Process {
    fn call(&self) -> Origin {
        self.state().call
    }

    fn call_without_stack(&self) -> Origin {
        self.call()
    }

    fn is_in_call(&self) -> bool {
        self.call().call.starts_with("cl")
    }

    fn callback(&self) -> Option<Callback> {
        self.state().callback
    }

    fn age(&self) -> Duration {
        Duration::ZERO
    }

    fn has_threads(&self) -> bool {
        self.state().has_threads
    }

    fn calls_may_overlap(&self) -> bool {
        self.has_threads()
    }

    fn is_only_thread(&self) -> bool {
        true
    }

    fn thread_id(&self) -> i32 {
        1
    }

    fn thread_birth(&self) -> u64 {
        0
    }

    fn stack(&self) -> Span {
        0..0
    }

    fn owner_of(&self, _: usize) -> Option<Owner> {
        None
    }

    fn is_driver(&self, _: &Origin) -> bool {
        false
    }

    fn may_be_kernel(&self, _: &Origin) -> bool {
        false
    }

    fn filter(&self) -> &'static Filter {
        FILTER.with(|filter| *filter)
    }

    fn sees_frees(&self) -> bool {
        true
    }

    fn expect_frees(&self) {}

    fn is_unmapped(&self, _: &Span) -> bool {
        false
    }

    fn block_at(&self, address: usize, _: Effort) -> Option<Span> {
        self.state().heap.iter().find(|block| block.contains(&address)).cloned()
    }

    fn quarantine(&self, _: usize) {}

    fn is_quarantined(&self, _: usize) -> bool {
        true
    }

    /// The program keeps no pointers.
    fn count_pointers(&self, _: &mut FxHashMap<usize, u64>, _: &[usize], _: &[Span]) -> bool {
        true
    }

    fn hash(&self, watch: &Watch, _: Coverage) -> Option<u64> {
        let (mut state, span) = (self.state(), watch.region().span());
        state.handled.push(span.clone());
        Some(state.stores.iter().filter(|address| span.contains(address)).count() as u64)
    }

    fn protect(&self, watch: &Watch) -> Option<Protection> {
        self.state().handled.push(watch.region().span());
        Some(Box::new(()))
    }

    fn set_watchpoint(&self, _: usize, _: Option<&Word>) {}

    fn has_watchpoints(&self) -> bool {
        true
    }

    fn start_watchdog(&self) -> bool {
        true
    }

    fn send(&self, record: Record) {
        self.state().records.push(record);
    }

    /// Every such finding is withdrawn in these tests, or sent again for good.
    fn send_provisional(&self, _: Finding) -> u64 {
        0
    }
}
