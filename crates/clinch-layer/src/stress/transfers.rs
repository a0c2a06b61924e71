//! Reads and writes, and the rows of host memory that each touches.

use clinch_model::region::Region;
use clinch_sys::*;

use super::commands::enqueues;
use super::driver::{info, real};

/// An origin or a size.
///
/// # Safety
/// `values` is null or points at three.
pub unsafe fn triple(values: *const usize) -> [usize; 3] {
    // SAFETY: the caller's promise.
    unsafe { values.cast::<[usize; 3]>().as_ref() }.copied().unwrap_or_default()
}

/// How an image lies in host memory.
#[derive(Clone, Copy)]
pub struct ImageShape {
    kind: cl_mem_object_type,
    /// 0 for the formats of extensions, which may have several planes.
    pixel: usize,
}

impl ImageShape {
    /// `None` if the object is a buffer.
    ///
    /// # Safety
    /// `image` is alive.
    pub unsafe fn of(image: cl_mem) -> Option<ImageShape> {
        // SAFETY: the caller's promise.
        unsafe {
            let kind = info(real!(clGetMemObjectInfo), image as usize, CL_MEM_TYPE);
            let kind = kind.filter(|kind| *kind != CL_MEM_OBJECT_BUFFER)?;
            let format = info::<[cl_uint; 2]>(real!(clGetImageInfo), image as usize, CL_IMAGE_FORMAT);
            let core = format.is_some_and(|[order, _]| (CL_R..=CL_ABGR).contains(&order));
            let pixel = info(real!(clGetImageInfo), image as usize, CL_IMAGE_ELEMENT_SIZE).filter(|_| core);
            Some(ImageShape { kind, pixel: pixel.unwrap_or(0) })
        }
    }

    /// The rows of a box of `size` pixels, counted from its first.
    pub fn rows(self, size: [usize; 3], [row, slice]: [usize; 2]) -> Region {
        let [width, height, depth] = size;
        let (size, pitches) = match self.kind {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => ([width * self.pixel, 1, height], [row, slice]),
            CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D => {
                ([width * self.pixel, height, depth], [row, slice])
            }
            _ => ([width * self.pixel, height, 1], [row, 0]),
        };
        Region::rectangle(0, [0; 3], size, pitches)
    }

    /// The rows of all of `image`.
    ///
    /// # Safety
    /// `image` is alive.
    pub unsafe fn whole(self, image: cl_mem, pitches: [usize; 2]) -> Region {
        // SAFETY: the caller's promise.
        let ask = |name| unsafe { info::<usize>(real!(clGetImageInfo), image as usize, name) }.unwrap_or(0);
        let [height, depth] = match self.kind {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [ask(CL_IMAGE_ARRAY_SIZE), 1],
            CL_MEM_OBJECT_IMAGE2D => [ask(CL_IMAGE_HEIGHT), 1],
            CL_MEM_OBJECT_IMAGE2D_ARRAY => [ask(CL_IMAGE_HEIGHT), ask(CL_IMAGE_ARRAY_SIZE)],
            CL_MEM_OBJECT_IMAGE3D => [ask(CL_IMAGE_HEIGHT), ask(CL_IMAGE_DEPTH)],
            _ => [1, 1],
        };
        self.rows([ask(CL_IMAGE_WIDTH), height, depth], pitches)
    }
}

/// # Safety
/// The driver has accepted these arguments of an image transfer.
unsafe fn image_rows(image: cl_mem, host: usize, size: *const usize, pitches: [usize; 2]) -> Region {
    // SAFETY: the caller's promise.
    unsafe {
        ImageShape::of(image).map(|shape| shape.rows(triple(size), pitches).shifted(host)).unwrap_or_default()
    }
}

pub fn install(table: &mut Table) {
    install_transfers(table);
}

enqueues! {
    fn install_transfers;
    clEnqueueReadBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, host: *mut c_void)
    blocks by blocking => |effects| {
        effects.fills(Region::linear(host as usize, size));
        effects.uses(buffer);
    };
    clEnqueueWriteBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, host: *const c_void)
    blocks by blocking => |effects| {
        effects.spares_host = true;
        effects.borrows(Region::linear(host as usize, size).span());
        effects.uses(buffer);
    };
    clEnqueueReadBufferRect(
        buffer: cl_mem, blocking: cl_bool, buffer_origin: *const usize, origin: *const usize, size: *const usize,
        buffer_row: usize, buffer_slice: usize, row: usize, slice: usize, host: *mut c_void
    ) blocks by blocking => |effects| {
        effects.fills(Region::rectangle(host as usize, triple(origin), triple(size), [row, slice]));
        effects.uses(buffer);
    };
    clEnqueueWriteBufferRect(
        buffer: cl_mem, blocking: cl_bool, buffer_origin: *const usize, origin: *const usize, size: *const usize,
        buffer_row: usize, buffer_slice: usize, row: usize, slice: usize, host: *const c_void
    ) blocks by blocking => |effects| {
        effects.spares_host = true;
        effects.borrows(Region::rectangle(host as usize, triple(origin), triple(size), [row, slice]).span());
        effects.uses(buffer);
    };
    clEnqueueReadImage(
        image: cl_mem, blocking: cl_bool, origin: *const usize, size: *const usize, row: usize, slice: usize,
        host: *mut c_void
    ) blocks by blocking => |effects| {
        effects.fills(image_rows(image, host as usize, size, [row, slice]));
        effects.uses(image);
    };
    clEnqueueWriteImage(
        image: cl_mem, blocking: cl_bool, origin: *const usize, size: *const usize, row: usize, slice: usize,
        host: *const c_void
    ) blocks by blocking => |effects| {
        effects.spares_host = true;
        effects.borrows(image_rows(image, host as usize, size, [row, slice]).span());
        effects.uses(image);
    };
}
