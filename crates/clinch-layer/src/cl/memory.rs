//! The making of buffers and images, and what the driver says about them.

use clinch_model::command::{Image, MemoryFacts};
use clinch_model::region::Region;
use clinch_sys::*;

use super::driver::{DRIVER, query};
use super::{NewMemory, device_addresses, mode};

/// Declares the functions that make an object, by their parameters between the context and the status. After them come
/// the names of the flags and the host pointer, and the other fields of the [`NewMemory`].
macro_rules! creators {
    ($($name:ident($($parameter:ident: $type:ty),*) [$flags:ident, $host:ident] => $size:expr, $pitches:expr, $special:expr $(, then $note:ident($list:ident))?;)*) => {
        pub(super) fn install(table: &mut Table) {$(
            unsafe extern "system" fn $name(context: cl_context, $($parameter: $type,)* status: *mut cl_int) -> cl_mem {
                // SAFETY: the arguments are the program's, or what a mode has put in their place.
                unsafe {
                    let request = NewMemory { flags: $flags, host: $host, status, size: $size, pitches: $pitches, is_special: $special };
                    mode().create_memory(request, &|NewMemory { flags: $flags, host: $host, status, .. }| {
                        let made = DRIVER.$name(context, $($parameter,)* status);
                        $(if !made.is_null() {
                            device_addresses::$note(made, $list);
                        })?
                        made
                    })
                }
            }
            table.$name = Some($name);
        )*}
    };
}

type Properties = *const cl_mem_properties;
type Format = *const cl_image_format;

creators! {
    clCreateBuffer(flags: cl_mem_flags, size: usize, host: *mut c_void) [flags, host] => Some(size), [0; 2], false;
    clCreateBufferWithProperties(list: Properties, flags: cl_mem_flags, size: usize, host: *mut c_void)
        [flags, host] => Some(size), [0; 2], has_any(list.as_ref()), then note(list);
    clCreateImage(flags: cl_mem_flags, format: Format, shape: *const cl_image_desc, host: *mut c_void)
        [flags, host] => None, pitches(shape.as_ref()), has_levels(shape.as_ref());
    clCreateImageWithProperties(list: Properties, flags: cl_mem_flags, format: Format, shape: *const cl_image_desc,
        host: *mut c_void) [flags, host] => None, pitches(shape.as_ref()), has_any(list.as_ref()) || has_levels(shape.as_ref());
    clCreateImage2D(flags: cl_mem_flags, format: Format, width: usize, height: usize, row: usize, host: *mut c_void)
        [flags, host] => None, [row, 0], false;
    clCreateImage3D(flags: cl_mem_flags, format: Format, width: usize, height: usize, depth: usize, row: usize,
        slice: usize, host: *mut c_void) [flags, host] => None, [row, slice], false;
}

fn has_any(first_property: Option<&cl_mem_properties>) -> bool {
    first_property.is_some_and(|&name| name != 0)
}

fn pitches(shape: Option<&cl_image_desc>) -> [usize; 2] {
    shape.map_or([0; 2], |shape| [shape.image_row_pitch, shape.image_slice_pitch])
}

fn has_levels(shape: Option<&cl_image_desc>) -> bool {
    shape.is_some_and(|shape| shape.num_mip_levels > 1 || shape.num_samples > 1)
}

/// What the driver says about an object. `request` is how it was made, if that is known.
///
/// # Safety
/// `memory` is alive.
pub unsafe fn facts(memory: usize, request: Option<&NewMemory>) -> MemoryFacts {
    // SAFETY: the object is alive.
    let word = |name| unsafe { query!(clGetMemObjectInfo(memory), name) }.unwrap_or(0usize);
    // SAFETY: as above.
    let kind: Option<cl_mem_object_type> = unsafe { query!(clGetMemObjectInfo(memory), CL_MEM_TYPE) };
    let (flags, parent) = (word(CL_MEM_FLAGS) as cl_mem_flags, word(CL_MEM_ASSOCIATED_MEMOBJECT));
    let is_private =
        parent == 0 && flags & CL_MEM_USE_HOST_PTR == 0 && request.is_some_and(|it| !it.is_special);
    let facts = MemoryFacts {
        noun: "buffer",
        shape: Region::linear(0, word(CL_MEM_SIZE)),
        parent: (parent != 0).then_some((parent, 0)),
        host: request
            .map(|it| it.host as usize)
            .filter(|&host| host != 0 && flags & CL_MEM_USE_HOST_PTR != 0),
        kernels_only_read: flags & CL_MEM_READ_ONLY != 0,
        kernels_only_write: flags & CL_MEM_WRITE_ONLY != 0,
        is_private,
        is_unset: is_private && flags & CL_MEM_COPY_HOST_PTR == 0,
        image: None,
    };
    let kind = match kind {
        // Kernels share a pipe by design, so it gets no bytes to race on.
        Some(CL_MEM_OBJECT_PIPE) => return MemoryFacts { noun: "pipe", shape: Region::EMPTY, ..facts },
        Some(CL_MEM_OBJECT_BUFFER) | None if parent == 0 => return facts,
        Some(CL_MEM_OBJECT_BUFFER) | None => {
            return MemoryFacts { noun: "sub-buffer", parent: Some((parent, word(CL_MEM_OFFSET))), ..facts };
        }
        Some(kind) => kind,
    };
    // SAFETY: the object is a live image.
    let extent = |name| unsafe { query!(clGetImageInfo(memory), name) }.unwrap_or(0usize).max(1);
    // SAFETY: as above.
    let format: Option<[cl_uint; 2]> = unsafe { query!(clGetImageInfo(memory), CL_IMAGE_FORMAT) };
    let is_core_format = format.is_some_and(|[order, _]| (CL_R..=CL_ABGR).contains(&order));
    let pixel = if is_core_format { extent(CL_IMAGE_ELEMENT_SIZE) } else { 0 };
    let [width, height, depth, layers] =
        [CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH, CL_IMAGE_ARRAY_SIZE].map(extent);
    let rows_are_slices = kind == CL_MEM_OBJECT_IMAGE1D_ARRAY;
    let size = if rows_are_slices { [width, layers, 1] } else { [width, height, depth.max(layers)] };
    let [row, slice] = request.map_or([0; 2], |request| request.pitches);
    let row = row.max(width * pixel);
    let image = Image {
        pixel,
        size,
        pitches: [row, slice.max(if rows_are_slices { row } else { row * height })],
        rows_are_slices,
    };
    MemoryFacts {
        noun: "image",
        shape: image.bytes(0, [0; 3], size, image.pitches),
        image: Some(image),
        ..facts
    }
}
