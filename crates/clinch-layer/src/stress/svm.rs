//! Shared virtual memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clinch_model::region::{Region, Span};
use clinch_sys::*;

use super::commands::enqueues;
use super::driver::{RELEASES, list, real};
use super::loans::{self, Claim, Loan, Postponed};
use super::{lock, mind_forks};
use crate::call;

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
    // SAFETY: the program's arguments.
    let pointer = unsafe { real!(clSVMAlloc)(context, flags, size, alignment) };
    if !pointer.is_null() {
        let loan = Loan::new(Region::linear(pointer as usize, size).span(), Claim::Svm);
        lock(&ALLOCATIONS).insert(pointer as usize, (size, loan));
    }
    pointer
}

/// A block that the driver frees when this is dropped.
struct Freed {
    context: usize,
    pointer: usize,
}

impl Drop for Freed {
    fn drop(&mut self) {
        // SAFETY: the program's arguments. The queue of a command that delays this keeps the context alive.
        RELEASES.during(|| unsafe { real!(clSVMFree)(self.context as _, self.pointer as _) });
    }
}

unsafe extern "system" fn free(context: cl_context, pointer: *mut c_void) {
    let freed: Postponed = Arc::new(Freed { context: context as usize, pointer: pointer as usize });
    let allocation = lock(&ALLOCATIONS).remove(&(pointer as usize));
    if let Some((size, _)) = allocation {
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
            effects.before = Some(Box::new(move || lock(&ALLOCATIONS).retain(|start, _| !freed.contains(start))));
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
        blocks by blocking => |effects| effects.borrows(Region::linear(pointer as usize, size).span());
    clEnqueueSVMUnmap(pointer: *mut c_void) => |effects| {
        effects.unmaps = true;
        effects.borrows(byte_at(pointer));
    };
    clEnqueueSVMMigrateMem(
        length: cl_uint, pointers: *const *const c_void, sizes: *const usize, flags: cl_mem_migration_flags
    ) => |effects| list(pointers, length).iter().for_each(|&pointer| effects.borrows(byte_at(pointer)));
}
