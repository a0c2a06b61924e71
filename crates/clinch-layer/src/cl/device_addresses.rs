//! `cl_ext_buffer_device_address`: buffers that a kernel is given by their address on the device.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use clinch_sys::*;

use super::driver::{DRIVER, query, query_bytes};

/// The size and the handle of each such buffer, by its address.
fn buffers() -> MutexGuard<'static, BTreeMap<usize, (usize, usize)>> {
    static BUFFERS: Mutex<BTreeMap<usize, (usize, usize)>> = Mutex::new(BTreeMap::new());
    BUFFERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes the addresses of a buffer, if it has any.
///
/// # Safety
/// `buffer` is new, and the driver has accepted its list of `properties`.
pub unsafe fn note(buffer: cl_mem, mut properties: *const cl_mem_properties) {
    unsafe extern "system" fn deleted(buffer: cl_mem, _: *mut c_void) {
        buffers().retain(|_, &mut (_, known)| known != buffer as usize);
    }
    // SAFETY: the list has names and values in turn up to a name of 0, and the buffer is alive.
    unsafe {
        while properties.as_ref().is_some_and(|&name| name != 0 && name != CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT)
        {
            properties = properties.add(2);
        }
        if properties.as_ref() != Some(&CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT) {
            return;
        }
        let size = query!(clGetMemObjectInfo(buffer), CL_MEM_SIZE).unwrap_or(0);
        let addresses = query_bytes!(clGetMemObjectInfo(buffer), CL_MEM_DEVICE_ADDRESS_EXT);
        if DRIVER.clSetMemObjectDestructorCallback(buffer, Some(deleted), null_mut()) == CL_SUCCESS {
            let addresses =
                addresses.as_chunks().0.iter().map(|&bytes| cl_ulong::from_ne_bytes(bytes) as usize);
            buffers().extend(addresses.map(|address| (address, (size, buffer as usize))));
        }
    }
}

/// The buffer that has this address.
pub fn buffer_at(address: usize) -> Option<usize> {
    let (start, (size, buffer)) =
        buffers().range(..=address).next_back().map(|(&start, &known)| (start, known))?;
    (address - start < size).then_some(buffer)
}
