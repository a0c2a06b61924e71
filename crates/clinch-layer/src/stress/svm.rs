//! Shared virtual memory.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use clinch_model::region::{Region, Span};
use clinch_model::stress::Freedom;
use clinch_model::{Finding, Rule, Severity};
use clinch_sys::*;

use super::commands::enqueues;
use super::driver::{info, list, real};
use super::host::LARGEST_JUNK;
use super::loans::{self, Claim, Loan, Postponed};
use super::submit::Effects;
use super::{fault, lock, may, mind_forks, veil};
use crate::call;

const SEARCHED_PAGES: usize = 16;
const MOST_SEARCHES: usize = 32;
const MOST_TRIES: usize = 200;

/// Each allocation's size and claim, by its address.
static ALLOCATIONS: Mutex<BTreeMap<usize, (usize, Loan)>> = Mutex::new(BTreeMap::new());

/// The byte that `pointer` names, which stands for as much of its allocation as a command uses.
pub fn byte_at(pointer: *const c_void) -> Span {
    Region::linear(pointer as usize, 1).span()
}

pub fn install(table: &mut Table) {
    install_commands(table);
    table.clSVMAlloc = Some(allocate);
    table.clSVMFree = Some(free);
}

unsafe extern "system" fn allocate(
    context: cl_context,
    flags: cl_svm_mem_flags,
    size: usize,
    alignment: cl_uint,
) -> *mut c_void {
    mind_forks();
    // SAFETY: the program's arguments. Room for the rest of the last page lets that page be hidden too.
    let (pointer, hidden) = unsafe {
        let real = |size| real!(clSVMAlloc)(context, flags, size, alignment);
        let hides = may(Freedom::HiddenSvm) && flags & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0;
        let roomy = hides && (1..=LARGEST_JUNK).contains(&size) && is_one_cpu(context);
        let padded = size.saturating_add(veil::page_size() - 1);
        match roomy.then(|| at_start_of_page(context, padded, real)).filter(|pointer| !pointer.is_null()) {
            Some(pointer) => (pointer, Some(Region::linear(pointer as usize, padded).span())),
            None => (real(size), None),
        }
    };
    if !pointer.is_null() {
        let loan = Loan::new(Region::linear(pointer as usize, size).span(), Claim::Svm);
        lock(&ALLOCATIONS).insert(pointer as usize, (size, loan));
    }
    if let Some(allocation) = hidden {
        // SAFETY: this is coarse-grained SVM of a CPU, and `forget` comes before each way of freeing it.
        unsafe { veil::hide(allocation, context as usize) };
    }
    pointer
}

/// Allocates until a small block starts a page, as it could not be hidden otherwise and drivers refuse to align
/// that far. Only the first blocks of a process get this care.
///
/// # Safety
/// `allocate` gives SVM of `context`.
unsafe fn at_start_of_page(
    context: cl_context,
    size: usize,
    allocate: impl Fn(usize) -> *mut c_void,
) -> *mut c_void {
    static SEARCHES: AtomicUsize = AtomicUsize::new(0);
    let page = veil::page_size();
    let searches = size <= SEARCHED_PAGES * page && SEARCHES.fetch_add(1, Relaxed) < MOST_SEARCHES;
    let (mut pointer, mut rejected) = (allocate(size), Vec::new());
    while searches && !(pointer as usize).is_multiple_of(page) && rejected.len() < MOST_TRIES {
        rejected.push(pointer);
        // Equal sizes could step over the start of every page.
        pointer = allocate(size + rejected.len() * 128 % page);
    }
    // SAFETY: the caller's promise, and nothing else knows these blocks.
    rejected.into_iter().for_each(|block| unsafe { real!(clSVMFree)(context, block) });
    pointer
}

/// Faults as `effects`' kernel starts if the host has an allocation of `arguments` mapped for writing.
pub fn must_be_unmapped(effects: &mut Effects, mut arguments: Vec<usize>) {
    arguments.retain(|&pointer| veil::writer_of(pointer).is_some());
    if arguments.is_empty() || !may(Freedom::Faults) {
        return;
    }
    let launched = effects.site.clone();
    effects.before = Some(Box::new(move || {
        if let Some(mapped) = arguments.into_iter().find_map(|pointer| veil::writer_of(pointer)?) {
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

/// # Safety
/// The program passed `context` as a context.
unsafe fn is_one_cpu(context: cl_context) -> bool {
    // SAFETY: the caller's promise. The first query fails if there are several devices.
    let kind = unsafe {
        info(real!(clGetContextInfo), context as usize, CL_CONTEXT_DEVICES)
            .and_then(|device| info::<cl_device_type>(real!(clGetDeviceInfo), device, CL_DEVICE_TYPE))
    };
    kind.is_some_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0)
}

/// Gives the size of an allocation that is about to be freed.
fn forget(pointer: usize) -> Option<usize> {
    veil::reveal(|allocation, _| allocation.start == pointer);
    lock(&ALLOCATIONS).remove(&pointer).map(|(size, _)| size)
}

/// A block that the driver frees when this is dropped.
struct Freed {
    context: usize,
    pointer: usize,
}

impl Drop for Freed {
    fn drop(&mut self) {
        // SAFETY: the program's arguments. The queue of a command that delays this keeps the context alive.
        unsafe { real!(clSVMFree)(self.context as _, self.pointer as _) };
    }
}

unsafe extern "system" fn free(context: cl_context, pointer: *mut c_void) {
    let freed: Postponed = Arc::new(Freed { context: context as usize, pointer: pointer as usize });
    if let Some(size) = forget(pointer as usize) {
        let block = Region::linear(pointer as usize, size).span();
        loans::freed(block, Some(&freed), || call::site("freed", "clSVMFree"));
    }
}

type Free = unsafe extern "system" fn(cl_command_queue, cl_uint, *mut *mut c_void, *mut c_void);

enqueues! {
    fn install_commands;
    clEnqueueSVMFree(length: cl_uint, pointers: *mut *mut c_void, free: Option<Free>, data: *mut c_void)
    => |effects| {
        effects.alone = true;
        if free.is_none() {
            let freed: Vec<usize> = list(pointers.cast(), length).to_vec();
            effects.before = Some(Box::new(move || {
                for pointer in freed {
                    forget(pointer);
                }
            }));
        }
    };
    clEnqueueSVMMemcpy(blocking: cl_bool, to: *mut c_void, from: *const c_void, size: usize)
    blocks by blocking => |effects| {
        effects.borrows(Region::linear(from as usize, size).span());
        effects.fills(Region::linear(to as usize, size));
    };
    clEnqueueSVMMemFill(to: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize)
        => |effects| effects.borrows(Region::linear(to as usize, size).span());
    clEnqueueSVMMap(blocking: cl_bool, flags: cl_map_flags, pointer: *mut c_void, size: usize)
    blocks by blocking => |effects| {
        effects.borrows(Region::linear(pointer as usize, size).span());
        let address = pointer as usize;
        let writes = flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) != 0;
        let writer = writes.then(|| effects.site.clone());
        effects.after = Some(Box::new(move || veil::count_map(address, 1, writer)));
    };
    clEnqueueSVMUnmap(pointer: *mut c_void) => |effects| {
        effects.spares_host = true;
        effects.borrows(byte_at(pointer));
        let address = pointer as usize;
        effects.after = Some(Box::new(move || veil::count_map(address, -1, None)));
    };
    clEnqueueSVMMigrateMem(
        length: cl_uint, pointers: *const *const c_void, sizes: *const usize, flags: cl_mem_migration_flags
    ) => |effects| list(pointers, length).iter().for_each(|&pointer| effects.borrows(byte_at(pointer)));
}
