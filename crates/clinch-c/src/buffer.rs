//! Making buffers.

use crate::{
    foreign::{optional_result, result},
    future::Future,
    handles::{clinch_buffer, clinch_context, clinch_future, clinch_host},
    memory::{Memory, Storage, byte_len, clinch_range, ensure_whole},
    status::{call, clinch_status},
};
use std::mem::MaybeUninit;

/// A buffer of `count` elements that read as zeros. They are really zeroed only where nothing else sets them first.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_buffer_create(
    context: clinch_context,
    count: usize,
    element_size: usize,
    buffer: Option<&mut MaybeUninit<clinch_buffer>>,
) -> clinch_status {
    call(|| {
        let buffer = result("buffer", buffer)?;
        let bytes = context.get()?.buffer(byte_len(count, element_size)?)?;
        buffer.id = Memory::register(element_size, Storage::Buffer(bytes));
        Ok(())
    })
}

/// A new buffer with the elements of `host`, which is handed over as for `clinch_upload`.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_buffer_upload(
    context: clinch_context,
    host: clinch_host,
    element_size: usize,
    buffer: Option<&mut MaybeUninit<clinch_buffer>>,
    future: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        let (buffer, future, host) = (result("buffer", buffer), optional_result(future), host.take()?);
        let buffer = buffer?;
        ensure_whole(host.size(), element_size)?;
        let (bytes, returned) = context.get()?.upload_returning(host.elements::<u8>()?)?;
        buffer.id = Memory::register(element_size, Storage::Buffer(bytes));
        Future::returning(returned).hand_out(future);
        Ok(())
    })
}

/// All of a buffer.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_buffer_all(buffer: clinch_buffer) -> clinch_range {
    clinch_range::all(buffer.id)
}

/// `count` elements of a buffer, from index `start` on.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_buffer_range(buffer: clinch_buffer, start: usize, count: usize) -> clinch_range {
    clinch_range { id: buffer.id, start, count }
}
