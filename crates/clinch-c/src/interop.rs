//! Working with other OpenCL code: adopting its handles, and lending ours. They must be of the system's loader.

use crate::{
    context::{builder, clinch_options},
    foreign::{array, null, result, start_of},
    future::Future,
    guard::writes,
    handles::{clinch_buffer, clinch_context, clinch_future},
    memory::{Claim, Memory, Operand, Source, Storage, Target, clinch_range, ensure_whole},
    registry::{self, Kind},
    status::{Result, call, clinch_status},
    turns::calling_back,
};
use clinch::raw::Loan;
use std::{ffi::c_void, mem::MaybeUninit};

/// What a `cl_context` points to. With these, the header needs none of OpenCL's.
pub struct _cl_context(());
/// What a `cl_device_id` points to.
pub struct _cl_device_id(());
/// What a `cl_command_queue` points to.
pub struct _cl_command_queue(());
/// What a `cl_mem` points to.
pub struct _cl_mem(());
/// What a `cl_event` points to.
pub struct _cl_event(());

/// Memory to lend, and what the borrower may do with it.
#[repr(C)]
pub struct clinch_loan {
    /// It must start at a multiple of `CLINCH_DEVICE_ALIGNMENT` bytes.
    pub range: clinch_range,
    /// `CLINCH_READ` or `CLINCH_EDIT`.
    pub access: u32,
}

/// The handles that are lent beside the memory. They stay clinch's. Later versions may add fields at the end.
#[repr(C)]
pub struct clinch_handles {
    /// The `cl_context`.
    pub context: *mut _cl_context,
    /// The `cl_device_id`.
    pub device: *mut _cl_device_id,
    /// The in-order `cl_command_queue` for the borrower's commands.
    pub queue: *mut _cl_command_queue,
}

/// Gets a `cl_mem` for each loan, which starts at the loan's first element, or is NULL if there is none.
pub type clinch_borrower = Option<
    unsafe extern "C" fn(data: *mut c_void, handles: *const clinch_handles, memory: *const *mut _cl_mem),
>;

fn not_null<T>(name: &str, handle: *mut T) -> Result<*mut c_void> {
    Ok(start_of(name, handle.cast::<u8>(), 1)?.as_ptr().cast())
}

/// Opens clinch inside a live `cl_context`, on one of its devices. It takes a reference of its own, and makes its own
/// queues. `options` may be NULL, and their device is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_context_adopt(
    cl_context: *mut _cl_context,
    cl_device: *mut _cl_device_id,
    options: *const clinch_options,
    context: Option<&mut MaybeUninit<clinch_context>>,
) -> clinch_status {
    call(|| {
        let context = result("context", context)?;
        let (raw, device) = (not_null("cl_context", cl_context)?, not_null("cl_device", cl_device)?);
        // SAFETY: `options` is null or as large as it says, and the program vouches that both handles are live.
        context.id = registry::add(Kind::Context, unsafe { builder(options)?.adopt(raw, device) }?);
        Ok(())
    })
}

/// Takes a reference of its own to a live `cl_mem` buffer of the context, with its contents. It must be readable and
/// writable, initialised and not mapped, and earlier commands on it must have finished. Until the result is released and
/// its commands are done, other code may use that memory only through `clinch_lend`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_buffer_adopt(
    context: clinch_context,
    cl_mem: *mut _cl_mem,
    element_size: usize,
    buffer: Option<&mut MaybeUninit<clinch_buffer>>,
) -> clinch_status {
    call(|| {
        let (buffer, context, raw) = (result("buffer", buffer)?, context.get()?, not_null("cl_mem", cl_mem)?);
        // SAFETY: by this call the program vouches that the buffer is live, idle and initialised, and leaves it to clinch.
        let bytes = unsafe { context.adopt_buffer::<u8>(raw) }?;
        ensure_whole(bytes.len(), element_size)?;
        buffer.id = Memory::register(element_size, Storage::Buffer(bytes));
        Ok(())
    })
}

/// A future for a live `cl_event`, on which commands can depend through `clinch_hold_until`. It takes a reference of its
/// own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_future_adopt(
    context: clinch_context,
    cl_event: *mut _cl_event,
    future: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        let (future, context, raw) =
            (result("future", future)?, context.get()?, not_null("cl_event", cl_event)?);
        // SAFETY: by this call the program vouches that the event is live.
        Future::of(unsafe { context.adopt_event(raw) }?).hand_out(Some(future));
        Ok(())
    })
}

fn loan<'a>(operand: &'a mut Operand<'_>) -> Loan<'a> {
    match operand {
        Operand::Read(Source::Buffer(view)) => Loan::read(view),
        Operand::Read(Source::Mirror(mirror)) => Loan::read(*mirror),
        Operand::Read(Source::Image(image)) => image.lend(),
        Operand::Written(Target::Buffer(view)) => Loan::write(view),
        Operand::Written(Target::Mirror(mirror)) => Loan::write(*mirror),
        Operand::Written(Target::Image(image)) => image.lend_mut(),
    }
}

/// Calls `borrower` on this thread, with a queue and a `cl_mem` for each of `count` loans. What it enqueues on that queue
/// runs after the earlier commands that conflict with the loans, and before the later ones. It need not flush or wait.
/// It must keep to the loans, use them on no other queue, and leave no command waiting for an unset user event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_lend(
    context: clinch_context,
    loans: *const clinch_loan,
    count: usize,
    borrower: clinch_borrower,
    data: *mut c_void,
) -> clinch_status {
    call(|| {
        let (context, borrower) = (context.get()?, borrower.ok_or_else(|| null("borrower"))?);
        // SAFETY: `loans` is null, or has that many.
        let loans = unsafe { array("loans", loans, count) }?;
        let claim = |loan: &clinch_loan| Ok(Claim::new(loan.range, writes(loan.access)?));
        let mut claims = loans.iter().map(claim).collect::<Result<Vec<_>>>()?;
        Claim::take_turns(&mut claims)?;
        let mut operands = claims.iter_mut().map(Claim::operand).collect::<Result<Vec<_>>>()?;
        Ok(context.lend_all(operands.iter_mut().map(loan), |lent, memory| {
            let handles = clinch_handles {
                context: lent.context.cast(),
                device: lent.device.cast(),
                queue: lent.queue.cast(),
            };
            // SAFETY: the program gave the function for this call, and the handles and the array outlive it.
            calling_back(|| unsafe { borrower(data, &handles, memory.as_ptr().cast()) });
        })?)
    })
}
