//! Asks the driver for the limits that a failed call has broken, so that the report can give the values.

use clinch_model::command::{Grid, Work};
use clinch_sys::*;

use super::{NEXT, tell};
use crate::cl::driver::{QueueFacts, query, query_bytes};
use crate::cl::{NewMemory, stand_in};

pub fn install(table: &mut Table) {
    stand_in!(table: clCreateSubBuffer);
}

fn explain(why: Option<String>) {
    why.into_iter().for_each(|why| tell(|judge| judge.explain(why)));
}

unsafe extern "system" fn clCreateSubBuffer(
    buffer: cl_mem,
    flags: cl_mem_flags,
    kind: cl_buffer_create_type,
    region: *const c_void,
    status: *mut cl_int,
) -> cl_mem {
    // SAFETY: the arguments are the program's, and `status` is never null. With these codes the buffer is valid.
    unsafe {
        let made = NEXT.clCreateSubBuffer(buffer, flags, kind, region, status);
        if matches!(*status, CL_SUCCESS | CL_MISALIGNED_SUB_BUFFER_OFFSET | CL_INVALID_VALUE)
            && kind == CL_BUFFER_CREATE_TYPE_REGION
            && !region.is_null()
        {
            let region = region.cast::<cl_buffer_region>().read_unaligned();
            match *status {
                CL_SUCCESS => misaligned(buffer, region.origin).into_iter().for_each(|why| {
                    tell(|judge| judge.should_have_failed(CL_MISALIGNED_SUB_BUFFER_OFFSET, why));
                }),
                CL_INVALID_VALUE => explain(too_large(buffer, region)),
                _ => explain(misaligned(buffer, region.origin)),
            }
        }
        made
    }
}

/// # Safety
/// `buffer` is alive.
unsafe fn too_large(buffer: cl_mem, cl_buffer_region { origin, size }: cl_buffer_region) -> Option<String> {
    // SAFETY: the buffer is alive.
    let has: usize = unsafe { query!(clGetMemObjectInfo(buffer), CL_MEM_SIZE) }?;
    (origin.saturating_add(size) > has)
        .then(|| format!("{size} bytes from the origin {origin} do not fit into a buffer of {has}"))
}

/// # Safety
/// `buffer` is alive.
unsafe fn misaligned(buffer: cl_mem, origin: usize) -> Option<String> {
    // SAFETY: the buffer is alive, and keeps its context and the devices alive.
    unsafe {
        let context: usize = query!(clGetMemObjectInfo(buffer), CL_MEM_CONTEXT)?;
        let devices = query_bytes!(clGetContextInfo(context), CL_CONTEXT_DEVICES);
        let bits = |device: &[u8; _]| -> Option<cl_uint> {
            query!(clGetDeviceInfo(usize::from_ne_bytes(*device)), CL_DEVICE_MEM_BASE_ADDR_ALIGN)
        };
        let alignment = devices.as_chunks().0.iter().filter_map(bits).min()? as usize / 8;
        (origin.checked_rem(alignment)? != 0)
            .then(|| format!("the origin {origin} is not a multiple of this device's {alignment}"))
    }
}

/// The driver has refused to make a buffer or an image.
pub fn memory_refused(request: &NewMemory, status: cl_int) {
    let asks_for_host = request.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0;
    let clashes = |a, b| request.flags & a != 0 && request.flags & b != 0;
    let why = match status {
        CL_INVALID_HOST_PTR if asks_for_host && request.host.is_null() => {
            "the flags ask for host memory, and the host pointer is null"
        }
        CL_INVALID_HOST_PTR if !asks_for_host => {
            "there is a host pointer, but neither `CL_MEM_COPY_HOST_PTR` nor `CL_MEM_USE_HOST_PTR`"
        }
        CL_INVALID_VALUE if clashes(CL_MEM_USE_HOST_PTR, CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) => {
            "`CL_MEM_USE_HOST_PTR` rules out `CL_MEM_COPY_HOST_PTR` and `CL_MEM_ALLOC_HOST_PTR`"
        }
        CL_INVALID_VALUE
            if (request.flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY)).count_ones()
                > 1 =>
        {
            "the flags have more than one of `CL_MEM_READ_WRITE`, `CL_MEM_READ_ONLY` and `CL_MEM_WRITE_ONLY`"
        }
        _ => return,
    };
    explain(Some(why.into()));
}

/// The driver has refused a command.
///
/// # Safety
/// These are the program's arguments.
pub unsafe fn command_refused(queue: usize, work: Work, status: cl_int) {
    if let (Work::Launch { kernel, grid }, CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE) =
        (work, status)
    {
        // SAFETY: with these codes the driver has found the queue and the kernel valid.
        explain(unsafe { bad_groups(queue, kernel, grid) });
    }
}

/// # Safety
/// `queue` and `kernel` are alive.
unsafe fn bad_groups(queue: usize, kernel: usize, grid: Grid) -> Option<String> {
    // SAFETY: the objects are alive, and the queue keeps its device alive.
    let (required, most, along): ([usize; 3], usize, [usize; 3]) = unsafe {
        let device = QueueFacts::of(queue)?.device;
        (
            query!(clGetKernelWorkGroupInfo(kernel, device), CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?,
            query!(clGetKernelWorkGroupInfo(kernel, device), CL_KERNEL_WORK_GROUP_SIZE)?,
            query!(clGetDeviceInfo(device), CL_DEVICE_MAX_WORK_ITEM_SIZES)?,
        )
    };
    if required != [0; 3] && grid.local != Some(required) {
        let given = grid.local.map_or("not given".to_owned(), |local| grid.spell(local));
        return Some(format!("the local size is {given}, and the kernel requires {}", grid.spell(required)));
    }
    let local = grid.local?;
    if local.into_iter().fold(1, usize::saturating_mul) > most {
        return Some(format!(
            "the local size is {}, and this kernel allows at most {most} work items in a group",
            grid.spell(local)
        ));
    }
    let axis = (0..3).find(|&axis| local[axis] > along[axis])?;
    Some(format!(
        "the local size along axis {axis} is {}, and this device allows at most {}",
        local[axis], along[axis]
    ))
}
