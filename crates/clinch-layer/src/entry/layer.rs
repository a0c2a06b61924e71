//! The interface of `cl_loader_layers`.

#![allow(non_snake_case)]

use std::ptr;
use std::sync::OnceLock;

use clinch_sys::*;

use super::entries;
use crate::call;
use crate::cl::driver::answer;

const LAYER_API_VERSION: cl_uint = 0x4240;
const LAYER_NAME: cl_uint = 0x4241;

/// # Safety
/// `value` is null or has room for `size` bytes, and `size_ret` is null or valid.
#[unsafe(no_mangle)]
unsafe extern "system" fn clGetLayerInfo(
    name: cl_uint,
    size: usize,
    value: *mut u8,
    size_ret: *mut usize,
) -> cl_int {
    let bytes: &[u8] = match name {
        LAYER_API_VERSION => &100u32.to_ne_bytes(),
        LAYER_NAME => b"clinch\0",
        _ => return CL_INVALID_VALUE,
    };
    // SAFETY: the contract is the same.
    unsafe { answer(bytes, size, value.cast(), size_ret) }
}

/// # Safety
/// `target` has `slots` slots, and the other two are places for the answer.
#[unsafe(no_mangle)]
unsafe extern "system" fn clInitLayer(
    slots: cl_uint,
    target: *const Table,
    slots_ret: *mut cl_uint,
    layer_ret: *mut *const Table,
) -> cl_int {
    // SAFETY: the contract is the same.
    unsafe { init(slots, target, slots_ret, layer_ret) }
}

/// # Safety
/// As for `clInitLayer`.
#[unsafe(no_mangle)]
unsafe extern "system" fn clInitLayerWithProperties(
    slots: cl_uint,
    target: *const Table,
    slots_ret: *mut cl_uint,
    layer_ret: *mut *const Table,
    _properties: *const cl_ulong,
) -> cl_int {
    // SAFETY: the contract is the same.
    unsafe { init(slots, target, slots_ret, layer_ret) }
}

/// The layer stays loaded, and does its last work in an exit hook.
#[unsafe(no_mangle)]
extern "system" fn clDeinitLayer() -> cl_int {
    CL_SUCCESS
}

unsafe fn init(
    slots: cl_uint,
    target: *const Table,
    slots_ret: *mut cl_uint,
    layer_ret: *mut *const Table,
) -> cl_int {
    static FOR_FIRST: OnceLock<Table> = OnceLock::new();
    static FOR_OTHERS: OnceLock<Table> = OnceLock::new();
    if target.is_null() || slots_ret.is_null() || layer_ret.is_null() {
        return CL_INVALID_VALUE;
    }
    let slots = Table::LEN.min(slots as usize);
    let mut driver = Table::default();
    // SAFETY: both tables have at least this many slots, each a function or null.
    unsafe { ptr::copy_nonoverlapping(target.cast::<usize>(), (&raw mut driver).cast(), slots) };
    // A handle carries its own driver, so the first loader can dispatch for a second one. Only the list of
    // platforms is each loader's own.
    let table = match call::as_layer(|| entries::start(&driver)) {
        true => FOR_FIRST.get_or_init(entries::table),
        false => FOR_OTHERS.get_or_init(|| Table { clGetPlatformIDs: None, ..entries::table() }),
    };
    super::loader::saw_layer_support();
    // SAFETY: neither is null, and the loader gave them for the answer.
    unsafe { (slots_ret.write(slots as cl_uint), layer_ret.write(table)) };
    CL_SUCCESS
}
