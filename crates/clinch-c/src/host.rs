//! Host memory that a command can own.

use crate::{
    foreign::{Owned, clinch_free, null, result, start_of},
    handles::{clinch_context, clinch_host},
    registry::{self, Kind, lock},
    status::{CLINCH_ERROR_FULL, CLINCH_ERROR_HANDLE, Failure, Result, call, clinch_status},
};
use clinch::{Element, HostSource, HostTarget, Pinned, bytemuck};
use std::{
    ffi::c_void,
    marker::PhantomData,
    mem::MaybeUninit,
    ptr::{self, NonNull},
    slice,
    sync::Mutex,
};

pub(crate) struct Host {
    start: NonNull<u8>,
    size: usize,
    owner: Owner,
}

/// Moving one does not move its bytes.
enum Owner {
    Program(Owned),
    Pinned { _memory: Pinned<u8> },
    Allocated { _memory: Vec<u128> },
}

// SAFETY: the bytes belong to the owner, which any thread may have.
unsafe impl Send for Host {}

impl Host {
    pub(crate) fn zeroed(size: usize) -> Result<Self> {
        let full = |()| {
            Failure::new(CLINCH_ERROR_FULL, format!("the host has no room for {size} bytes; ask for fewer"))
        };
        let mut memory = bytemuck::try_zeroed_vec::<u128>(size.div_ceil(size_of::<u128>())).map_err(full)?;
        Ok(Self {
            start: NonNull::from(&mut memory[..]).cast(),
            size,
            owner: Owner::Allocated { _memory: memory },
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn register(self) -> clinch_host {
        clinch_host { id: registry::add(Kind::Host, Mutex::new(Some(self))) }
    }

    /// The same memory as whole elements of `T`.
    pub(crate) fn elements<T: Element>(self) -> Result<Elements<T>> {
        let len = self.size / size_of::<T>();
        let start = start_of("host", self.start.as_ptr().cast::<T>(), len)?.cast();
        Ok(Elements { host: Self { start, ..self }, len, element: PhantomData })
    }
}

pub(crate) struct Elements<T> {
    pub(crate) host: Host,
    len: usize,
    element: PhantomData<T>,
}

// SAFETY: the owner keeps the bytes alive, and the program has promised to leave them alone while a command has them.
unsafe impl<T: Element> HostSource for Elements<T> {
    type Item = T;

    fn as_slice(&self) -> &[T] {
        // SAFETY: `elements` has checked the alignment, and any bytes make a `T`.
        unsafe { slice::from_raw_parts(self.host.start.as_ptr().cast(), self.len) }
    }
}

// SAFETY: as above, and the program does not read them meanwhile either.
unsafe impl<T: Element> HostTarget for Elements<T> {
    fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: as for `as_slice`, and memory that is adopted for a download is writable.
        unsafe { slice::from_raw_parts_mut(self.host.start.as_ptr().cast(), self.len) }
    }
}

/// The memory is gone from it once a command has taken it.
type Slot = Mutex<Option<Host>>;

fn handed_over() -> Failure {
    Failure::new(
        CLINCH_ERROR_HANDLE,
        "the host memory was handed to a command; take it from that command's future",
    )
}

impl clinch_host {
    pub(crate) fn take(self) -> Result<Host> {
        lock(&*registry::take::<Slot>(self.id, Kind::Host)?).take().ok_or_else(handed_over)
    }

    fn look<R>(self, look: impl FnOnce(&Host) -> R) -> Result<R> {
        lock(&*registry::get::<Slot>(self.id, &[Kind::Host])?).as_ref().map(look).ok_or_else(handed_over)
    }
}

/// `size` zeroed bytes of ordinary memory.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_host_allocate(
    size: usize,
    host: Option<&mut MaybeUninit<clinch_host>>,
) -> clinch_status {
    call(|| {
        let host = result("host", host)?;
        *host = Host::zeroed(size)?.register();
        Ok(())
    })
}

/// `size` zeroed bytes that the context's device reaches directly. Getting them is slow, so keep them for many transfers.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_host_pinned(
    context: clinch_context,
    size: usize,
    host: Option<&mut MaybeUninit<clinch_host>>,
) -> clinch_status {
    call(|| {
        let (host, mut memory) = (result("host", host)?, context.get()?.pinned::<u8>(size)?);
        *host = Host {
            start: NonNull::from(&mut *memory).cast(),
            size,
            owner: Owner::Pinned { _memory: memory },
        }
        .register();
        Ok(())
    })
}

/// Takes over `size` bytes of the program's at `data`, with no copy. `free(owner)` is called once nothing uses them. For
/// memory from `malloc`, pass `data` as the owner and C's `free`. Without a function the bytes must outlive all uses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_host_adopt(
    data: *mut c_void,
    size: usize,
    owner: *mut c_void,
    free: clinch_free,
    host: Option<&mut MaybeUninit<clinch_host>>,
) -> clinch_status {
    call(|| {
        // SAFETY: the program gives `free` for this one call.
        let owner = Owner::Program(unsafe { Owned::new(owner, free) });
        let host = result("host", host)?;
        *host = Host { start: start_of("data", data.cast::<u8>(), size)?, size, owner }.register();
        Ok(())
    })
}

/// Where the bytes are, and how many. The program may use them until it releases the handle or hands it over.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_host_data(
    host: clinch_host,
    data: Option<&mut MaybeUninit<*mut c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> clinch_status {
    call(|| {
        let (data, size) = (data.ok_or_else(|| null("data"))?.write(ptr::null_mut()), result("size", size)?);
        host.look(|host| {
            if host.size > 0 {
                (*data, *size) = (host.start.as_ptr().cast(), host.size);
            }
        })
    })
}

/// The `owner` that was given to `clinch_host_adopt`, or NULL for other memory.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_host_owner(
    host: clinch_host,
    owner: Option<&mut MaybeUninit<*mut c_void>>,
) -> clinch_status {
    call(|| {
        let owner = owner.ok_or_else(|| null("owner"))?.write(ptr::null_mut());
        host.look(|host| {
            if let Owner::Program(owned) = &host.owner {
                *owner = owned.data();
            }
        })
    })
}
