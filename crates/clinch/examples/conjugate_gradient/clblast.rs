//! Two routines of CLBlast behind safe functions: the pattern for wrapping any C library that takes a queue.

use crate::Result;
use clinch::{Buffer, Context, raw::Loan};
use libloading::Library;
use std::{
    ffi::{c_int, c_void},
    ptr::null_mut,
};

type Handle = *mut c_void;

// As clblast_c.h declares them. A vector is a buffer, an offset and a stride; the last two are a queue and an event.
#[rustfmt::skip]
type Sgemv = unsafe extern "C" fn(
    c_int, c_int, usize, usize,
    f32, Handle, usize, usize, Handle, usize, usize,
    f32, Handle, usize, usize,
    *mut Handle, *mut Handle,
) -> c_int;
#[rustfmt::skip]
type Sdot = unsafe extern "C" fn(
    usize, Handle, usize,
    Handle, usize, usize, Handle, usize, usize,
    *mut Handle, *mut Handle,
) -> c_int;
type ClearCache = unsafe extern "C" fn() -> c_int;

const COLUMN_MAJOR: c_int = 102;
const NOT_TRANSPOSED: c_int = 111;

pub struct ClBlast {
    gpu: Context,
    sgemv: Sgemv,
    sdot: Sdot,
    clear_cache: ClearCache,
    /// Keeps the functions above loaded.
    _library: Library,
}

impl ClBlast {
    /// Loads the library at run time, so that building needs nothing.
    pub fn load(gpu: &Context) -> Result<Self> {
        // SAFETY: CLBlast is harmless to load, and the types are those of its header.
        let load = || unsafe {
            let library = Library::new(libloading::library_filename("clblast"))?;
            Ok::<_, libloading::Error>(Self {
                gpu: gpu.clone(),
                sgemv: *library.get("CLBlastSgemv")?,
                sdot: *library.get("CLBlastSdot")?,
                clear_cache: *library.get("CLBlastClearCache")?,
                _library: library,
            })
        };
        Ok(load().map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            format!(
                "cannot load CLBlast: {cause}; install it (Debian and Ubuntu: apt install libclblast-dev)"
            )
        })?)
    }

    /// The product of a square matrix, stored column by column, and a vector.
    pub fn multiply(&self, matrix: &Buffer<f32>, vector: &Buffer<f32>) -> Result<Buffer<f32>> {
        let n = vector.len();
        assert_eq!(Some(matrix.len()), n.checked_mul(n));
        let mut product = self.gpu.buffer(n)?;
        let loans = [Loan::read(matrix), Loan::read(vector), Loan::write(&mut product)];
        let status = self.gpu.lend(loans, |mut lent, [a, x, y]| {
            let (queue, no_event) = (&raw mut lent.queue, null_mut());
            // SAFETY: on the lent queue, it reads n * n elements of `a` and n of `x`, and writes n of `y`.
            unsafe {
                (self.sgemv)(
                    COLUMN_MAJOR,
                    NOT_TRANSPOSED,
                    n,
                    n,
                    1.0,
                    a,
                    0,
                    n,
                    x,
                    0,
                    1,
                    0.0,
                    y,
                    0,
                    1,
                    queue,
                    no_event,
                )
            }
        })?;
        succeeded("CLBlastSgemv", status).map(|()| product)
    }

    /// The dot product, in a buffer of one element.
    pub fn dot(&self, left: &Buffer<f32>, right: &Buffer<f32>) -> Result<Buffer<f32>> {
        assert_eq!(left.len(), right.len());
        let mut sum = self.gpu.buffer(1)?;
        let loans = [Loan::read(left), Loan::read(right), Loan::write(&mut sum)];
        let status = self.gpu.lend(loans, |mut lent, [x, y, sum]| {
            // SAFETY: on the lent queue, it reads `x` and `y` to their length, and writes one element of `sum`.
            unsafe { (self.sdot)(left.len(), sum, 0, x, 0, 1, y, 0, 1, &raw mut lent.queue, null_mut()) }
        })?;
        succeeded("CLBlastSdot", status).map(|()| sum)
    }
}

impl Drop for ClBlast {
    /// CLBlast keeps the programs that it builds, and through them the context, until it is told not to.
    fn drop(&mut self) {
        // SAFETY: the library is still loaded, and the driver keeps a program for as long as commands use it.
        unsafe { (self.clear_cache)() };
    }
}

fn succeeded(routine: &str, status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => {
            Err(format!("{routine} gave status {status} (see clblast_c.h); try another CLINCH_DEVICE").into())
        }
    }
}
