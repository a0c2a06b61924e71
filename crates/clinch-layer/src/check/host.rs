//! Answers the judge's questions about this process, and does what it asks.

use std::sync::Once;
use std::time::{Duration, Instant};

use clinch_model::judge::{Callback, Coverage, Effort, Filter, Host, Owner, Protection, Watch, Word};
use clinch_model::region::Span;
use clinch_model::{Finding, Origin, Record};
use rustc_hash::FxHashMap;

use super::{FILTER, thread, watchdog};
use crate::channel::{self, Provisional};
use crate::os::watch::{comparison, pages, watchpoints};
use crate::os::{frees, heaps, maps, quarantine, reachability, threads};
use crate::{call, stack};

struct Process {
    began: Instant,
    /// For telling the user which frees are not seen.
    first_loan: Once,
}

pub fn start() -> &'static dyn Host {
    Box::leak(Box::new(Process { began: Instant::now(), first_loan: Once::new() }))
}

impl Host for Process {
    fn call(&self) -> Origin {
        call::origin()
    }

    fn call_without_stack(&self) -> Origin {
        call::origin_without_stack()
    }

    fn is_in_call(&self) -> bool {
        call::is_in_progress()
    }

    fn callback(&self) -> Option<Callback> {
        thread::callback()
    }

    fn age(&self) -> Duration {
        self.began.elapsed()
    }

    fn has_threads(&self) -> bool {
        threads::program_has_threads()
    }

    fn calls_may_overlap(&self) -> bool {
        thread::calls_may_overlap()
    }

    fn is_only_thread(&self) -> bool {
        threads::of_program().is_some_and(|ids| ids.len() == 1)
    }

    fn thread_id(&self) -> i32 {
        threads::own_id()
    }

    fn thread_birth(&self) -> u64 {
        threads::birth()
    }

    fn stack(&self) -> Span {
        thread::stack_bounds()
    }

    fn owner_of(&self, address: usize) -> Option<Owner> {
        thread::owner_of(address)
    }

    fn is_driver(&self, by: &Origin) -> bool {
        thread::works_for_driver(by)
    }

    fn may_be_kernel(&self, by: &Origin) -> bool {
        // A kernel's code lies in no file that the dynamic linker knows.
        stack::frames(by.stack).any(|frame| frame.module == 0) && !thread::has_called()
    }

    fn filter(&self) -> &'static Filter {
        &FILTER
    }

    fn sees_frees(&self) -> bool {
        frees::are_seen()
    }

    fn expect_frees(&self) {
        frees::redirect_new_libraries();
        self.first_loan.call_once(|| {
            if !frees::are_seen() {
                channel::unchecked("the program has its own allocator, so memory that it frees while a command uses it is not seen");
            } else if frees::delete_is_replaced() {
                channel::unchecked("the program has its own `operator delete`, which is seen only if it ends in `free`");
            }
        });
    }

    fn is_unmapped(&self, span: &Span) -> bool {
        maps::is_unmapped(span)
    }

    fn block_at(&self, address: usize, effort: Effort) -> Option<Span> {
        if !frees::heap_is_c_librarys() {
            channel::unchecked(
                "the program does not use the C library's allocator, so a transfer past the end of a heap block is not seen",
            );
            return None;
        }
        match effort {
            Effort::Glance => heaps::likely_block(address),
            Effort::Search => heaps::block_around(address),
        }
    }

    fn quarantine(&self, handle: usize) {
        quarantine::request(handle);
    }

    fn is_quarantined(&self, address: usize) -> bool {
        quarantine::holds(address)
    }

    fn count_pointers(
        &self,
        counts: &mut FxHashMap<usize, u64>,
        samples: &[usize],
        other_stacks: &[Span],
    ) -> bool {
        reachability::count(counts, samples, &[other_stacks, &[thread::live_stack()]].concat())
    }

    fn hash(&self, watch: &Watch, coverage: Coverage) -> Option<u64> {
        // SAFETY: a `Watch` exists only for memory that the program has given to OpenCL and has not freed.
        unsafe { comparison::hash(&watch.region(), coverage) }
    }

    fn protect(&self, watch: &Watch) -> Option<Protection> {
        // A fault would end the process if a thread of the driver touched the pages.
        if watch.is_drivers() && threads::driver_blocks_faults() {
            return None;
        }
        // SAFETY: a `Watch` exists only for live memory of the program, and the result is dropped with the `Watch` at the latest.
        let protections = unsafe { pages::protect(&watch.region(), watch.includes_reads()) };
        (!protections.is_empty()).then(|| Box::new(protections) as Protection)
    }

    fn set_watchpoint(&self, register: usize, word: Option<&Word>) {
        watchpoints::set(register, word);
    }

    fn has_watchpoints(&self) -> bool {
        watchpoints::work()
    }

    fn start_watchdog(&self) -> bool {
        watchdog::start()
    }

    fn send(&self, record: Record) {
        match record {
            Record::Finding(finding) => channel::report(*finding),
            Record::Notice(notice) => channel::notice(notice),
            record => channel::send(&record),
        }
    }

    fn send_provisional(&self, finding: Finding) -> u64 {
        Provisional::report(finding).0
    }
}
