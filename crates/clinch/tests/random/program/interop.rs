//! The part of other OpenCL code: borrowing handles, and making objects for clinch to adopt.

use super::{
    Failure, Outcome,
    actor::{Actor, Source, Target, note},
};
use clinch::{Buffer, Context, Pending, Result, raw::Loan};
use clinch_sys::*;
use std::{
    ptr::{self, null, null_mut},
    sync::mpsc,
};

fn loader() -> &'static Table {
    load().expect("there is a device")
}

pub(super) fn adopt_buffer(gpu: &Context, data: &[u32]) -> Result<Buffer<u32>> {
    let context = gpu.lend([], |handles, []| handles.context)?;
    let (flags, start) = (CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, data.as_ptr().cast_mut().cast());
    // SAFETY: the driver copies `data` at once, and nothing else ever uses the new buffer.
    unsafe {
        let memory = loader().clCreateBuffer.unwrap()(context, flags, size_of_val(data), start, null_mut());
        assert!(!memory.is_null());
        let adopted = gpu.adopt_buffer(memory);
        loader().clReleaseMemObject.unwrap()(memory);
        adopted
    }
}

impl Actor<'_> {
    pub(super) fn lend(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let count = self.up_to(target.model.len().min(source.model.len()));
        let (from, to) = (self.aligned(count, source.model.len()), self.aligned(count, target.model.len()));
        if count == 0 {
            return Ok(());
        }
        note!(self, "lend {}[{from:?}] and {}[{to:?}] to copy {count}", source.name, target.name);
        let (read, mut written) = (source.device.slice(from.clone())?, target.device.slice_mut(to.clone())?);
        let (copy, bytes) = (loader().clEnqueueCopyBuffer.unwrap(), count * size_of::<u32>());
        let loans = [Loan::read(&read), Loan::write(&mut written)];
        // SAFETY: the copy is on the lent queue, and keeps to the loans.
        let status = source.device.context().lend(loans, |handles, [from, to]| unsafe {
            copy(handles.queue, from, to, 0, 0, bytes, 0, null(), null_mut())
        })?;
        if status != CL_SUCCESS {
            return Err(Failure::Mismatch(format!("the borrower's copy gave {status}")));
        }
        target.model[to][..count].copy_from_slice(&source.model[from][..count]);
        Ok(())
    }

    /// The future of a user event that is set when the gates are opened.
    pub(super) fn foreign_gate(&mut self, gpu: &Context) -> Result<Pending<()>> {
        let context = gpu.lend([], |handles, []| handles.context)?;
        // SAFETY: `gpu` keeps the context alive, and our reference the event.
        let (event, adopted) = unsafe {
            let event = loader().clCreateUserEvent.unwrap()(context, null_mut());
            (event.expose_provenance(), gpu.adopt_event(event))
        };
        // The gate counts as closed until clinch has seen the event.
        let (seen, heard) = mpsc::channel::<()>();
        self.shared.gates.lock().unwrap().push(Box::new(move || {
            let event = ptr::with_exposed_provenance_mut(event);
            // SAFETY: the event is set once, and this is our one reference.
            unsafe {
                loader().clSetUserEventStatus.unwrap()(event, CL_COMPLETE);
                loader().clReleaseEvent.unwrap()(event);
            }
            let _ = heard.recv();
            Ok(())
        }));
        Ok(adopted?.then(move |()| drop(seen)))
    }
}
