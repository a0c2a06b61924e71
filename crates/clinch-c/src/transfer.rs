//! Transfers, fills and copies.

use crate::{
    foreign::{array, array_mut, optional_result},
    future::Future,
    handles::{clinch_future, clinch_host},
    host::Host,
    memory::{Claim, Memory, Source, Storage, Target, clinch_range},
    status::{CLINCH_ERROR_SIZE, Failure, Result, call, clinch_status},
};
use clinch::{Pending, bytemuck};
use std::{ffi::c_void, mem::MaybeUninit};

fn not_for_mirrors() -> Failure {
    Failure::invalid("a mirror moves its own data; open a guard on it, or use a buffer")
}

/// Uploads `size` bytes, which must be the size of the range. `data` is free again when the call returns: a little is
/// copied, and for more the call blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_write(
    target: clinch_range,
    data: *const c_void,
    size: usize,
) -> clinch_status {
    call(|| {
        // SAFETY: `data` is null, or has that many bytes.
        let (data, mut memory) = (unsafe { array("data", data.cast::<u8>(), size) }?, target.for_writing()?);
        memory.ensure_size(target, size)?;
        match memory.get_mut().target(target)? {
            Target::Buffer(mut view) => Ok(view.write_from(data)?),
            Target::Image(image) => image.write_from(data),
            Target::Mirror(_) => Err(not_for_mirrors()),
        }
    })
}

/// Downloads `size` bytes, which must be the size of the range, and blocks until they are there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_read(source: clinch_range, data: *mut c_void, size: usize) -> clinch_status {
    call(|| {
        // SAFETY: `data` is null, or has that many bytes, which are this call's until it returns.
        let (data, memory) = (unsafe { array_mut("data", data.cast::<u8>(), size) }?, source.for_reading()?);
        memory.ensure_size(source, size)?;
        match memory.source(source)? {
            Source::Buffer(view) => Ok(view.read_into(data)?),
            Source::Image(image) => image.read_into(data),
            Source::Mirror(_) => Err(not_for_mirrors()),
        }
    })
}

fn upload(memory: &mut Memory, target: clinch_range, host: Host) -> Result<Future> {
    memory.ensure_size(target, host.size())?;
    match memory.target(target)? {
        Target::Buffer(mut view) => Ok(Future::returning(view.write(host.elements()?)?)),
        Target::Image(image) => image.upload(host),
        Target::Mirror(_) => Err(not_for_mirrors()),
    }
}

/// Starts uploading `host`, which must have the size of the range, and returns at once. The handle is handed over,
/// also if the call fails. `clinch_future_take` gives the memory back, and otherwise it is freed after the upload.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_upload(
    target: clinch_range,
    host: clinch_host,
    future: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        let (future, host) = (optional_result(future), host.take()?);
        upload(target.for_writing()?.get_mut(), target, host).map(|started| started.hand_out(future))
    })
}

/// Starts downloading into `host`, which is handed over as for `clinch_upload`, and returns at once. With the null
/// handle, new memory is allocated. `clinch_future_take` gives the memory.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_download(
    source: clinch_range,
    host: clinch_host,
    future: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        let (future, host) = (optional_result(future), (host.id != 0).then(|| host.take()).transpose()?);
        let memory = source.for_reading()?;
        let host = host.map_or_else(|| Host::zeroed(memory.bytes_of(source)?.len()), Ok)?;
        memory.ensure_size(source, host.size())?;
        let started = match memory.source(source)? {
            Source::Buffer(view) => Future::returning(view.download_into(host.elements()?)?),
            Source::Image(image) => image.download(host)?,
            Source::Mirror(_) => return Err(not_for_mirrors()),
        };
        started.hand_out(future);
        Ok(())
    })
}

fn fill(memory: &mut Memory, target: clinch_range, value: &[u8]) -> Result<Pending<()>> {
    let count = memory.bytes_of(target)?.len() / value.len();
    if let Target::Buffer(mut view) = memory.target(target)? {
        macro_rules! by_size {
            ($($size:literal)*) => {
                match value.len() {
                    $($size => return Ok(view.cast_mut()?.fill(bytemuck::pod_read_unaligned::<[u8; $size]>(value))?),)*
                    _ => {}
                }
            };
        }
        by_size!(1 2 4 8 12 16 32 64 128);
    }
    // The library fills only with a type of a fixed size, so any other element goes by an upload.
    let mut elements = Host::zeroed(count * value.len())?.elements::<u8>()?;
    let bytes = clinch::HostTarget::as_mut_slice(&mut elements);
    bytes.chunks_mut(value.len()).for_each(|element| element.copy_from_slice(value));
    upload(memory, target, elements.host).map(|started| started.done)
}

/// Sets every element of a buffer's range, or of an image, to `value`, which has the `size` of one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_fill(
    target: clinch_range,
    value: *const c_void,
    size: usize,
    future: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        // SAFETY: `value` is null, or has that many bytes.
        let (future, value) = (optional_result(future), unsafe { array("value", value.cast::<u8>(), size) }?);
        let mut memory = target.for_writing()?;
        if size != memory.element_size {
            let problem = format!(
                "the value has {size} bytes and an element {}; pass one element",
                memory.element_size
            );
            return Err(Failure::new(CLINCH_ERROR_SIZE, problem));
        }
        fill(memory.get_mut(), target, value).map(|filled| Future::of(filled).hand_out(future))
    })
}

fn copy_within(target: clinch_range, source: clinch_range) -> Result<Pending<()>> {
    let mut memory = target.for_writing()?;
    let (from, to) = (memory.bytes_of(source)?, memory.bytes_of(target)?);
    memory.ensure_size(target, from.len())?;
    match &mut memory.get_mut().storage {
        Storage::Buffer(buffer) => Ok(buffer.copy_within(from, to.start)?),
        _ => Err(Failure::invalid("only a buffer can be copied to itself; use two objects")),
    }
}

fn copy_between(target: clinch_range, source: clinch_range) -> Result<Pending<()>> {
    let mut claims = [Claim::new(target, true), Claim::new(source, false)];
    Claim::take_turns(&mut claims)?;
    let [to, from] = &mut claims;
    to.memory().ensure_size(target, from.memory().bytes_of(source)?.len())?;
    Ok(match (to.memory_mut().target(target)?, from.memory().source(source)?) {
        (Target::Buffer(mut to), Source::Buffer(from)) if to.context() != from.context() => {
            to.write_when(from.download()?)?
        }
        (Target::Buffer(mut to), Source::Buffer(from)) => to.copy_from(&from)?,
        (Target::Buffer(mut to), Source::Mirror(from)) => to.copy_from(from)?,
        (Target::Buffer(mut to), Source::Image(from)) => from.copy_to(&mut to)?,
        (Target::Image(to), Source::Buffer(from)) => to.copy_from(&from)?,
        (Target::Image(_), _) => {
            return Err(Failure::invalid("only a buffer is copied to an image; go through one"));
        }
        (Target::Mirror(_), _) => return Err(not_for_mirrors()),
    })
}

/// Copies to a buffer from any memory, or from a buffer to an image. The two ranges must have the same size in bytes.
/// Ranges of one buffer may overlap, and two buffers may be of different contexts.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_copy(
    target: clinch_range,
    source: clinch_range,
    future: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        let (future, copy) =
            (optional_result(future), if target.id == source.id { copy_within } else { copy_between });
        copy(target, source).map(|copied| Future::of(copied).hand_out(future))
    })
}

/// Holds every later command on a buffer or an image back until `future` is done, which may be of any context. If that
/// fails, they do too.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_hold_until(target: clinch_range, future: clinch_future) -> clinch_status {
    call(|| {
        let event = &future.get()?.done;
        match target.for_writing()?.get_mut().target(target)? {
            Target::Buffer(mut view) => Ok(view.hold_until(event)?),
            Target::Image(image) => Ok(image.hold_until(event)?),
            Target::Mirror(_) => Err(Failure::invalid("a mirror cannot be held back; use a buffer")),
        }
    })
}
