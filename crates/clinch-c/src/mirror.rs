//! Growable vectors that live on the host and on the device.

use crate::{
    foreign::{array, result},
    handles::{clinch_context, clinch_mirror},
    memory::{Memory, Storage, byte_len, clinch_range, ensure_whole},
    registry::{self, Kind},
    status::{Result, call, clinch_status},
    turns::{Holder, Turns},
};
use clinch::Mirror;
use std::{ffi::c_void, mem::MaybeUninit};

impl clinch_mirror {
    /// `change` gets the mirror and the size of its elements.
    fn change(self, change: impl FnOnce(&mut Mirror<u8>, usize) -> Result<()>) -> Result<()> {
        let mut memory =
            registry::get::<Turns<Memory>>(self.id, &[Kind::Mirror])?.borrow(Holder::Call, true)?;
        let Memory { element_size, storage: Storage::Mirror(mirror) } = memory.get_mut() else {
            unreachable!("a handle's kind is that of its storage")
        };
        change(mirror, *element_size)
    }
}

/// An empty mirror. Kernels take it like a buffer, and the host reads and edits it through `clinch_guard_open`. Only
/// what the host changed is uploaded, and only what it looks at is downloaded.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_mirror_create(
    context: clinch_context,
    element_size: usize,
    mirror: Option<&mut MaybeUninit<clinch_mirror>>,
) -> clinch_status {
    call(|| {
        let (mirror, element_size) = (result("mirror", mirror)?, byte_len(1, element_size)?);
        mirror.id = Memory::register(element_size, Storage::Mirror(context.get()?.mirror(Vec::new())?));
        Ok(())
    })
}

/// Appends a copy of the elements in `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_mirror_append(
    mirror: clinch_mirror,
    data: *const c_void,
    size: usize,
) -> clinch_status {
    call(|| {
        // SAFETY: `data` is null, or has that many bytes.
        let data = unsafe { array("data", data.cast::<u8>(), size) }?;
        mirror.change(|mirror, element_size| {
            ensure_whole(size, element_size)?;
            Ok(mirror.extend_from_slice(data)?)
        })
    })
}

/// Keeps the first `count` elements, or appends zeros until there are that many.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_mirror_resize(mirror: clinch_mirror, count: usize) -> clinch_status {
    call(|| mirror.change(|mirror, element_size| Ok(mirror.resize(byte_len(count, element_size)?, 0)?)))
}

/// All the elements that a mirror has when the range is used.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_mirror_all(mirror: clinch_mirror) -> clinch_range {
    clinch_range::all(mirror.id)
}

/// `count` elements of a mirror, from index `start` on, for a guard.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_mirror_range(mirror: clinch_mirror, start: usize, count: usize) -> clinch_range {
    clinch_range { id: mirror.id, start, count }
}
