//! Working with other OpenCL code: lending handles to it, and adopting its handles.
//!
//! Handles are plain pointers, as in `opencl-sys` and in C. They must be of the system's OpenCL loader.
//!
//! ```
//! use clinch::{Context, raw::Loan};
//! # let api = clinch_sys::load()?;
//! # #[allow(non_snake_case)]
//! # let clEnqueueCopyBuffer = api.clEnqueueCopyBuffer.unwrap();
//! # use std::ptr::{null, null_mut};
//!
//! let gpu = Context::new()?;
//! let (from, mut to) = (gpu.upload(vec![1_u8, 2, 3])?, gpu.buffer::<u8>(3)?);
//! let status = gpu.lend([Loan::read(&from), Loan::write(&mut to)], |handles, [from, to]| {
//!     // SAFETY: the copy is on the lent queue, and keeps to the loans.
//!     unsafe { clEnqueueCopyBuffer(handles.queue, from, to, 0, 0, 3, 0, null(), null_mut()) }
//! })?;
//! assert_eq!((status, to.to_vec()?), (0, vec![1, 2, 3]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use crate::{
    Buffer, Context, ContextBuilder, Device, Element, Error, Image, Kernel, Layering, Pending, Pixel,
    Program, Readable, Result, Writable,
    device::system_api,
    driver::{self, DeviceId, Event, Memory, Operation},
    memory::{Object, Region, Use},
    schedule::{Work, without_waiting},
};
use std::{ffi::c_void, ptr, sync::Arc};

/// Memory to lend, and what the borrower may do with it.
pub struct Loan<'a> {
    region: Region<'a>,
    writes: bool,
}

crate::debug!([] Loan<'_>, |loan| writes: loan.writes);

impl<'a> Loan<'a> {
    /// A buffer, view or mirror that the borrower only reads.
    pub fn read<M: Readable + ?Sized>(memory: &'a M) -> Self {
        Self { region: memory.region(), writes: false }
    }

    /// A buffer, view or mirror that the borrower may read and write.
    pub fn write<M: Writable + ?Sized>(memory: &'a mut M) -> Self {
        Self { region: M::region(memory), writes: true }
    }

    /// An image that the borrower only reads.
    pub fn read_image<P: Pixel, const D: usize>(image: &'a Image<P, D, impl Layering>) -> Self {
        Self { region: image.pixels(), writes: false }
    }

    /// An image that the borrower may read and write.
    pub fn write_image<P: Pixel, const D: usize>(image: &'a mut Image<P, D, impl Layering>) -> Self {
        Self { region: Image::pixels(image), writes: true }
    }

    fn access(&self) -> Use<'a> {
        match self.writes {
            true => self.region.updated(),
            // Another reader must not need the buffer zeroed while the borrower's commands are unaccounted for.
            false => Region::new(self.region.object, 0..self.region.object.size()).read(),
        }
    }
}

/// The handles that [`Context::lend`] lends beside the memory. They stay clinch's, so do not release them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Handles {
    /// The `cl_context`.
    pub context: *mut c_void,
    /// The `cl_device_id`.
    pub device: *mut c_void,
    /// The in-order `cl_command_queue` for the borrower's commands.
    pub queue: *mut c_void,
}

/// Puts a marker behind the borrower's commands, also if it panics, and records that as the loans' last use.
struct Return<'a> {
    context: &'a Context,
    uses: &'a [Use<'a>],
    memory: Vec<Arc<Memory>>,
}

impl Drop for Return<'_> {
    fn drop(&mut self) {
        let core = &self.context.core;
        let marker = Work::device(&core.compute, Operation::Marker(std::mem::take(&mut self.memory)));
        if let Err(error) = without_waiting(|| core.submit(self.uses, 0, marker)) {
            core.ledger.lose(error);
        }
        core.compute.set_lent(false);
    }
}

impl Context {
    /// Lends a queue and a `cl_mem` for each loan to `borrower`. What it enqueues on that queue runs after the earlier
    /// commands that conflict with the loans, and before the later ones. It need not flush or wait.
    ///
    /// A `cl_mem` starts at the loan's first element and may be larger than the loan. It is null for an empty one.
    /// This call blocks only while the loans wait for work on the host, such as a staged upload.
    ///
    /// The `unsafe` calls that use the handles must keep to the loans' ranges and access, use the memory on no other
    /// queue, and leave no command waiting on an unset user event.
    pub fn lend<const N: usize, R>(
        &self,
        loans: [Loan<'_>; N],
        borrower: impl FnOnce(Handles, [*mut c_void; N]) -> R,
    ) -> Result<R> {
        self.lend_all(loans, |handles, memory| borrower(handles, std::array::from_fn(|index| memory[index])))
    }

    /// [`lend`](Self::lend) for any number of loans.
    pub fn lend_all<'a, R>(
        &self,
        loans: impl IntoIterator<Item = Loan<'a>>,
        borrower: impl FnOnce(Handles, &[*mut c_void]) -> R,
    ) -> Result<R> {
        let (loans, mut memory): (Vec<_>, _) = (loans.into_iter().collect(), Vec::new());
        for (index, loan) in loans.iter().enumerate() {
            loan.region.ensure_in(self, || format!("loan {index}"))?;
            loan.region.object.make_room_for(&loan.region.bytes);
            memory.push(loan.region.memory_at_start()?);
            loan.region.prepare()?;
        }
        let (core, uses): (_, Vec<_>) = (&self.core, loans.iter().map(Loan::access).collect());
        let ahead = core.submit(&uses, 0, Work::device(&core.compute, Operation::Marker(Vec::new())))?;
        if ahead.place().is_none() {
            if ahead.is_gated() {
                return Err(Error::WouldDeadlock);
            }
            ahead.wait();
            ahead.report()?;
        }
        loans.iter().zip(&uses).for_each(|(loan, access)| loan.region.note(access));

        let handles = Handles {
            context: core.raw.raw(),
            device: core.device.id.raw.0,
            queue: core.compute.raw_queue(),
        };
        core.compute.set_lent(true);
        let returned =
            Return { context: self, uses: &uses, memory: memory.iter().flatten().cloned().collect() };
        let raw: Vec<_> =
            memory.iter().map(|lent| lent.as_ref().map_or(ptr::null_mut(), |lent| lent.raw())).collect();
        let result = borrower(handles, &raw);
        drop(returned);
        core.ledger.ensure_usable().map(|()| result)
    }

    /// Takes a reference of its own to a `cl_mem` buffer of this context, with its contents.
    ///
    /// # Safety
    /// `memory` must be a live buffer that kernels and the host may read and write, whose bytes are all initialised
    /// and which is not mapped. Until the result is dropped and its commands are done, other code may use that memory
    /// only through [`lend`](Self::lend), and host memory behind it must stay alive. Earlier commands on it must have
    /// finished.
    pub unsafe fn adopt_buffer<T: Element>(&self, memory: *mut c_void) -> Result<Buffer<T>> {
        // SAFETY: the caller vouches for the handle.
        let memory = unsafe { Memory::adopt(&self.core.raw, memory) }?;
        self.core.pool.commit(&memory, true)?;
        Buffer::<u8>::of(Object::adopted(self, memory)).cast()
    }

    /// A future for a `cl_event`, of a command or a user event. Commands can depend on it through
    /// [`hold_until`](crate::DeviceSlice::hold_until). It takes a reference of its own, and waits on the host, as for a
    /// [`Gate`](crate::Gate).
    ///
    /// # Safety
    /// `event` must be a live event.
    pub unsafe fn adopt_event(&self, event: *mut c_void) -> Result<Pending<()>> {
        // SAFETY: the caller vouches for the handle.
        let event = unsafe { Event::adopt(&self.core.raw, event) }?;
        Ok(Pending::on_thread(&self.core.scheduler, "event", move || {
            event.wait_for_foreign().map_err(|error| match error {
                Error::CommandFailed { code, .. } => Error::host(format!(
                    "an adopted event failed with {}; see its owner",
                    crate::error::status(code)
                )),
                other => other,
            })
        }))
    }
}

impl Device {
    /// The `cl_device_id`. It stays clinch's, so do not release it.
    pub fn as_raw(&self) -> *mut c_void {
        self.id.raw.0
    }
}

impl Program {
    /// The `cl_program`, which lives at least as long as this value. It stays clinch's, so do not release it or build
    /// it again.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw().raw()
    }
}

impl<S, E> Kernel<S, E> {
    /// Lends `borrower` a `cl_kernel` of its own, with no argument set, and releases that afterwards. To launch it on
    /// clinch's memory, call [`Context::lend`] inside.
    pub fn lend<R>(&self, borrower: impl FnOnce(*mut c_void) -> R) -> Result<R> {
        self.program().raw().kernel(self.name()).map(|kernel| borrower(kernel.raw()))
    }
}

impl ContextBuilder {
    /// Opens clinch inside an existing `cl_context`, on one `cl_device_id` of it. It takes a reference of its own to
    /// the context, and makes its own queues.
    ///
    /// ```
    /// let first = clinch::Context::new()?;
    /// let handles = first.lend([], |handles, []| handles)?;
    /// // SAFETY: `first` keeps both handles alive.
    /// let second = unsafe { clinch::Context::builder().adopt(handles.context, handles.device)? };
    /// assert_eq!(second.device(), first.device());
    /// # Ok::<(), clinch::Error>(())
    /// ```
    ///
    /// # Safety
    /// Both handles must be live, and a sub-device must outlive the result.
    pub unsafe fn adopt(self, context: *mut c_void, device: *mut c_void) -> Result<Context> {
        // SAFETY: the caller vouches for the handle.
        let device = Device::describe(unsafe { DeviceId::adopt(system_api()?, device) })?;
        if !device.is_usable() {
            return Err(Error::unsupported("OpenCL 1.2"));
        }
        // SAFETY: as above.
        let raw = unsafe { driver::Context::adopt(context, device.id, &device.info) }?;
        self.open_in(device, raw)
    }
}

/// The devices of another function table than the loader's. This is for clinch's own tests, which inject faults and
/// count calls, and may change in any release.
///
/// # Safety
/// The table's functions must behave as OpenCL specifies.
#[doc(hidden)]
pub unsafe fn devices_of(table: &'static clinch_sys::Table) -> Result<Vec<Device>> {
    Device::all_of(table)
}
