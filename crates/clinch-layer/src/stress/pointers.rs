//! Memory that the driver allocates and that the program reaches by a pointer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use clinch_model::command::{MapIntent, PointerKind};
use clinch_model::region::{Region, Span};
use clinch_model::stress::Freedom;
use clinch_model::{Finding, Rule, Severity};
use clinch_sys::*;

use super::limits::{LARGEST_JUNK, MOST_SEARCHES, MOST_TRIES, SEARCHED_PAGES};
use super::loans::{Claim, Loan, Postponed};
use super::submit::Effects;
use super::{blocked, fault, hidden_svm, leave_children_alone, loans, lock, may, waits};
use crate::call;
use crate::cl::driver::{DRIVER, is_one_cpu};
use crate::cl::{Free, NewPointer};
use crate::os::page_size;

/// Each allocation's size and claim, by its address.
static ALLOCATIONS: Mutex<BTreeMap<usize, (usize, Loan)>> = Mutex::new(BTreeMap::new());

/// The byte that `pointer` names, which stands for as much of its allocation as a command uses.
pub fn byte_at(pointer: usize) -> Span {
    Region::linear(pointer, 1).span()
}

/// # Safety
/// `request` holds the program's arguments.
pub unsafe fn allocate(
    NewPointer { context, size, kind, .. }: NewPointer,
    allocate: &dyn Fn(usize) -> usize,
) -> usize {
    leave_children_alone();
    let hides =
        may(Freedom::HiddenSvm) && kind == PointerKind::CoarseSvm && (1..=LARGEST_JUNK).contains(&size);
    // Room for the rest of the last page lets that page be hidden too.
    let padded = size.saturating_add(page_size() - 1);
    // SAFETY: the program passed this context, and the closure allocates SVM in it.
    let hidden =
        unsafe { (hides && is_one_cpu(context)).then(|| at_start_of_page(context, padded, allocate)) };
    let pointer = match hidden {
        Some(pointer @ 1..) => {
            // SAFETY: this is coarse-grained SVM of a CPU, and `forget` comes before each way of freeing it.
            unsafe { hidden_svm::hide(pointer..pointer + padded, context) };
            pointer
        }
        _ => allocate(size),
    };
    if pointer != 0 {
        let loan = Loan::new(Region::linear(pointer, size).span(), Claim::Svm);
        lock(&ALLOCATIONS).insert(pointer, (size, loan));
    }
    pointer
}

/// Allocates until a small block starts a page, as it could not be hidden otherwise and drivers refuse to align
/// that far. Only the first blocks of a process get this care.
///
/// # Safety
/// `allocate` gives SVM of `context`.
unsafe fn at_start_of_page(context: usize, size: usize, allocate: impl Fn(usize) -> usize) -> usize {
    static SEARCHES: AtomicUsize = AtomicUsize::new(0);
    let page = page_size();
    let searches = size <= SEARCHED_PAGES * page && SEARCHES.fetch_add(1, Relaxed) < MOST_SEARCHES;
    let (mut pointer, mut rejected) = (allocate(size), Vec::new());
    while searches && !pointer.is_multiple_of(page) && rejected.len() < MOST_TRIES {
        rejected.push(pointer);
        // Equal sizes could step over the start of every page.
        pointer = allocate(size + rejected.len() * 128 % page);
    }
    // SAFETY: these blocks are SVM of this context, and nothing else knows them.
    rejected.into_iter().for_each(|block| unsafe { DRIVER.clSVMFree(context as _, block as _) });
    pointer
}

/// Faults as `effects`' kernel starts if the host has an allocation of `arguments` mapped for writing.
pub fn must_be_unmapped(effects: &mut Effects, mut arguments: Vec<usize>) {
    arguments.retain(|&pointer| hidden_svm::writer_of(pointer).is_some());
    if arguments.is_empty() || !may(Freedom::Faults) {
        return;
    }
    let launched = effects.site.clone();
    effects.before = Some(Box::new(move || {
        if let Some(mapped) = arguments.into_iter().find_map(|pointer| hidden_svm::writer_of(pointer)?) {
            let message = "a kernel started while its SVM argument was mapped for writing";
            fault(
                Finding::new(Rule::UseWhileMapped, Severity::Error, message)
                    .site(mapped.labelled("mapped here"))
                    .site(launched.labelled("launched here"))
                    .fix("order a clEnqueueSVMUnmap before the kernel"),
            );
        }
    }));
}

/// Gives the size of an allocation that is about to be freed.
fn forget(pointer: usize) -> Option<usize> {
    hidden_svm::reveal(|allocation, _| allocation.start == pointer);
    lock(&ALLOCATIONS).remove(&pointer).map(|(size, _)| size)
}

/// A block that the driver frees when this is dropped. The queue of a command that delays this keeps its context alive.
struct Freed(Option<Box<dyn FnOnce() -> cl_int + Send + Sync>>);

impl Drop for Freed {
    fn drop(&mut self) {
        self.0.take().map(|free| free());
    }
}

pub fn free(Free { pointer, blocking }: Free, free: Box<dyn FnOnce() -> cl_int + Send + Sync>) -> cl_int {
    let Some(size) = forget(pointer) else { return free() };
    if blocking {
        waits::wait_for_users(&Region::linear(pointer, size).span());
        // A driver may wait for other commands too.
        return blocked::timed(call::name(), free);
    }
    let freed: Postponed = Arc::new(Freed(Some(free)));
    loans::freed(Region::linear(pointer, size).span(), Some(&freed), || call::site("freed"));
    CL_SUCCESS
}

pub fn freed_by_command(effects: &mut Effects, pointers: &[usize], by_driver: bool) {
    effects.alone = true;
    if by_driver {
        let pointers = pointers.to_vec();
        effects.before = Some(Box::new(move || {
            for pointer in pointers {
                forget(pointer);
            }
        }));
    }
}

pub fn mapped(effects: &mut Effects, bytes: Region, intent: MapIntent) {
    effects.borrows(bytes.span());
    let writer = (intent != MapIntent::Read).then(|| effects.site.clone());
    effects.after = Some(Box::new(move || hidden_svm::count_map(bytes.span().start, 1, writer)));
}

pub fn unmapped(effects: &mut Effects, pointer: usize) {
    effects.spares_host = true;
    effects.borrows(byte_at(pointer));
    effects.after = Some(Box::new(move || hidden_svm::count_map(pointer, -1, None)));
}
