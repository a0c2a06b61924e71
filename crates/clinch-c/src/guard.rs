//! The host's access to the elements of a buffer or a mirror, in place.

use crate::{
    foreign::{null, result},
    handles::clinch_guard,
    memory::{Memory, Storage, clinch_range},
    registry::{self, Kind, lock},
    status::{Failure, Result, call, clinch_status},
    turns::{Borrow, Holder},
};
use std::{
    ffi::c_void,
    future::pending,
    mem::MaybeUninit,
    ptr,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

/// For a guard or a loan: the memory is only read.
pub const CLINCH_READ: u32 = 1;
/// The memory is read and changed.
pub const CLINCH_EDIT: u32 = 2;

pub(crate) fn writes(access: u32) -> Result<bool> {
    match access {
        CLINCH_READ | CLINCH_EDIT => Ok(access == CLINCH_EDIT),
        _ => Err(Failure::invalid(format!("{access} is no kind of access; pass CLINCH_READ or CLINCH_EDIT"))),
    }
}

/// The address of the elements, and how many there are.
type Opened = Arc<Mutex<(usize, usize)>>;

/// Opens the library's guard, and never ends unless that fails. The guard borrows from `memory`, and a suspended async
/// function is the safe way to keep both in one value.
async fn hold(mut memory: Borrow<Memory>, range: clinch_range, edits: bool, opened: Opened) -> Result<()> {
    let bytes = memory.bytes_of(range)?;
    let count = bytes.len() / memory.element_size;
    let stay_open = |start: usize| {
        *lock(&opened) = (if count == 0 { 0 } else { start }, count);
        pending()
    };
    let image = || Failure::invalid("an image has no guard; read or write all of it");
    if edits {
        match &mut memory.get_mut().storage {
            Storage::Buffer(it) => {
                stay_open(it.slice_mut(bytes)?.map_mut()?.as_mut_ptr().expose_provenance()).await
            }
            Storage::Mirror(it) => stay_open(it.edit(bytes)?.as_mut_ptr().expose_provenance()).await,
            Storage::Image(_) => Err(image()),
        }
    } else {
        match &memory.storage {
            Storage::Buffer(it) => stay_open(it.slice(bytes)?.map()?.as_ptr().expose_provenance()).await,
            Storage::Mirror(it) => stay_open(it.read(bytes)?.as_ptr().expose_provenance()).await,
            Storage::Image(_) => Err(image()),
        }
    }
}

/// Waits for earlier commands, and gives the address and the number of a range's elements, which are valid until the
/// guard is released. Meanwhile a call that would change the memory gives `CLINCH_ERROR_BUSY`, and with `CLINCH_EDIT` so
/// does one that would read it. The memory's own handle may be released first.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_guard_open(
    range: clinch_range,
    access: u32,
    guard: Option<&mut MaybeUninit<clinch_guard>>,
    data: Option<&mut MaybeUninit<*mut c_void>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> clinch_status {
    call(|| {
        let (guard, count) = (result("guard", guard)?, result("count", count)?);
        let (data, edits) = (data.ok_or_else(|| null("data"))?.write(ptr::null_mut()), writes(access)?);
        let opened = Opened::default();
        let mut holder = Box::pin(hold(range.borrow(Holder::Guard, edits)?, range, edits, opened.clone()));
        if let Poll::Ready(failed) = holder.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return failed;
        }
        let (address, elements) = *lock(&opened);
        (*data, *count) = (ptr::with_exposed_provenance_mut(address), elements);
        guard.id = registry::add(Kind::Guard, Mutex::new(holder));
        Ok(())
    })
}
