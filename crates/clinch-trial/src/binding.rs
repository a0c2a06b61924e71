//! The ways to give a block to a kernel.

use std::ptr::{null, null_mut};

use clinch_model::trial::{Code, Form};
use clinch_sys::*;

use crate::cl::{self, Object, Result, call, create, function};
use crate::device::Device;
use crate::pages::Pages;

/// How a device gets buffers. Each is tested on the device before it is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// The kernel works on the block's own pages, through `CL_MEM_USE_HOST_PTR`.
    HostPointers,
    /// The same, through a device that takes any pointer.
    SystemPointers,
    /// The block and its margins are copied to a buffer, of which the kernel gets the middle.
    SubBuffers,
    /// The same with no margin before the block, for a driver whose sub-buffers do not work.
    Buffers,
}

impl Method {
    pub fn is_in_place(self) -> bool {
        matches!(self, Method::HostPointers | Method::SystemPointers)
    }

    pub fn best_for(device: &Device, may_protect: bool) -> Method {
        let in_place = [Method::HostPointers, Method::SystemPointers].into_iter();
        let mut methods = in_place.filter(|_| device.is_cpu && may_protect).chain([Method::SubBuffers]);
        methods.find(|method| method.works_on(device).unwrap_or(false)).unwrap_or(Method::Buffers)
    }

    /// Whether a byte that the device writes arrives in its place. A kernel is built only where nothing else can tell.
    fn works_on(self, device: &Device) -> Result<bool> {
        const BEFORE: usize = 4096;
        let odd = usize::from(self.is_in_place());
        let pages = Pages::new(&[0], [BEFORE + odd, BEFORE], [0; 2], false)?;
        let (queue, one) = (device.queue.handle(), 1u8);
        // SAFETY: the objects are alive, and the pages outlive them and the commands, which are waited for.
        unsafe {
            if self == Method::SystemPointers {
                let svm: u64 = cl::value(function!(clGetDeviceInfo), device.id, CL_DEVICE_SVM_CAPABILITIES);
                return Ok(svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0);
            }
            let mut bound = Bound::new(device, self, Form::Buffer, &pages)?;
            if self == Method::HostPointers {
                let buffer = bound.host_buffer(0)?;
                call!(clEnqueueFillBuffer(
                    queue,
                    buffer,
                    (&raw const one).cast(),
                    1,
                    0,
                    1,
                    0,
                    null(),
                    null_mut()
                ))?;
                call!(clFinish(queue))?;
            } else {
                let bytes = b"kernel void mark(global uchar *byte) { *byte = 1; }".to_vec();
                let mut program = device.build(&Code {
                    bytes,
                    is_binary: false,
                    options: Vec::new(),
                    directory: ".".into(),
                })?;
                let kernel = program.kernel("mark")?;
                bound.give(kernel, 0, 0)?;
                call!(clEnqueueNDRangeKernel(queue, kernel, 1, null(), &1, null(), 0, null(), null_mut()))?;
                bound.fetch()?;
            }
        }
        Ok(pages.bytes() == [one])
    }
}

/// Where the device has a block.
enum Place {
    /// On the block's own pages.
    Host,
    Buffer(Object),
    Svm(*mut c_void),
    Image(Object, [usize; 3]),
}

/// A block as a device has it. No command may be using it when it is dropped.
pub struct Bound<'a> {
    /// The objects that were made for arguments. Some drivers need them released before their buffer.
    views: Vec<Object>,
    place: Place,
    pages: &'a Pages,
    device: &'a Device,
    method: Method,
}

impl<'a> Bound<'a> {
    pub fn new(device: &'a Device, method: Method, form: Form, pages: &'a Pages) -> Result<Bound<'a>> {
        let (context, queue, open) = (device.context.handle(), device.queue.handle(), pages.open());
        let mut bound = Bound { views: Vec::new(), place: Place::Host, pages, device, method };
        // SAFETY: the context and the queue are alive, and each call has read the pages when it returns.
        unsafe {
            match form {
                Form::Image { kind, format: [order, channel], flags, size } => {
                    let format =
                        cl_image_format { image_channel_order: order, image_channel_data_type: channel };
                    let mut shape: cl_image_desc = std::mem::zeroed();
                    (shape.image_type, shape.image_width) = (kind, size[0]);
                    match kind {
                        CL_MEM_OBJECT_IMAGE1D_ARRAY => shape.image_array_size = size[1],
                        CL_MEM_OBJECT_IMAGE2D => shape.image_height = size[1],
                        CL_MEM_OBJECT_IMAGE2D_ARRAY => {
                            (shape.image_height, shape.image_array_size) = (size[1], size[2])
                        }
                        CL_MEM_OBJECT_IMAGE3D => (shape.image_height, shape.image_depth) = (size[1], size[2]),
                        _ => {}
                    }
                    let (flags, pixels) = (flags | CL_MEM_COPY_HOST_PTR, pages.block().start as _);
                    let image =
                        create!(clCreateImage(context, flags, &format, &shape, pixels), clReleaseMemObject)?;
                    bound.place = Place::Image(image, size);
                }
                _ if method.is_in_place() => {}
                Form::Buffer => {
                    let buffer = create!(
                        clCreateBuffer(context, CL_MEM_READ_WRITE, open.len(), null_mut()),
                        clReleaseMemObject
                    )?;
                    // The write puts it on the device, without which NVIDIA's driver can lose what a sub-buffer gets.
                    call!(clEnqueueWriteBuffer(
                        queue,
                        buffer.handle(),
                        CL_TRUE,
                        0,
                        open.len(),
                        open.start as _,
                        0,
                        null(),
                        null_mut()
                    ))?;
                    bound.place = Place::Buffer(buffer);
                }
                Form::Pointer => {
                    let svm = function!(clSVMAlloc)(context, CL_MEM_READ_WRITE, open.len(), 0);
                    bound.place = Place::Svm(
                        Some(svm).filter(|it| !it.is_null()).ok_or("its copies do not fit into SVM")?,
                    );
                    call!(clEnqueueSVMMemcpy(
                        queue,
                        CL_TRUE,
                        svm,
                        open.start as _,
                        open.len(),
                        0,
                        null(),
                        null_mut()
                    ))?;
                }
            }
        }
        Ok(bound)
    }

    fn keep(&mut self, view: Object) -> cl_mem {
        let handle = view.handle();
        self.views.push(view);
        handle
    }

    /// A buffer over the block's own pages, from `offset` on.
    fn host_buffer(&mut self, offset: usize) -> Result<cl_mem> {
        let (context, block) = (self.device.context.handle(), self.pages.block());
        let (start, size) = ((block.start + offset) as _, block.len() - offset);
        // SAFETY: the context is alive, and the pages outlive the buffer.
        let buffer = unsafe {
            create!(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, start), clReleaseMemObject)
        }?;
        Ok(self.keep(buffer))
    }

    /// Makes the block, from `offset` on, an argument of a kernel.
    ///
    /// # Safety
    /// `kernel` is alive.
    pub unsafe fn give(&mut self, kernel: cl_kernel, index: cl_uint, offset: usize) -> Result<()> {
        let (block, open) = (self.pages.block(), self.pages.open());
        // SAFETY: the objects are alive, and each pointer lies in memory that the device may use.
        unsafe {
            let handle = match &self.place {
                Place::Host if self.method == Method::SystemPointers => {
                    return call!(clSetKernelArgSVMPointer(kernel, index, (block.start + offset) as _));
                }
                Place::Svm(svm) => {
                    return call!(clSetKernelArgSVMPointer(
                        kernel,
                        index,
                        svm.byte_add(block.start - open.start + offset)
                    ));
                }
                Place::Host => self.host_buffer(offset)?,
                Place::Buffer(_) if !self.views.is_empty() => self.views[0].handle(),
                Place::Buffer(buffer) if self.method == Method::SubBuffers => {
                    // It includes the margin after the block, since some devices drop a store past a buffer's end.
                    let region =
                        cl_buffer_region { origin: block.start - open.start, size: open.end - block.start };
                    let (kind, region) = (CL_BUFFER_CREATE_TYPE_REGION, (&raw const region).cast());
                    let view =
                        create!(clCreateSubBuffer(buffer.handle(), 0, kind, region), clReleaseMemObject)?;
                    self.keep(view)
                }
                Place::Buffer(object) | Place::Image(object, _) => object.handle(),
            };
            call!(clSetKernelArg(kernel, index, size_of::<cl_mem>(), (&raw const handle).cast()))
        }
    }

    /// Whether the kernel works on the block's own pages.
    pub fn is_in_place(&self) -> bool {
        matches!(self.place, Place::Host)
    }

    /// Brings what the device has back to the pages.
    pub fn fetch(&self) -> Result<()> {
        let (queue, open) = (self.device.queue.handle(), self.pages.open());
        let (to, length, pixels) = (open.start as _, open.len(), self.pages.block().start as _);
        // SAFETY: the objects are alive, and the pages are writable and have the room. No slice of them is held meanwhile.
        unsafe {
            match &self.place {
                Place::Host => Ok(()),
                Place::Buffer(it) => call!(clEnqueueReadBuffer(
                    queue,
                    it.handle(),
                    CL_TRUE,
                    0,
                    length,
                    to,
                    0,
                    null(),
                    null_mut()
                )),
                Place::Svm(svm) => {
                    call!(clEnqueueSVMMemcpy(queue, CL_TRUE, to, *svm, length, 0, null(), null_mut()))
                }
                Place::Image(it, size) => {
                    call!(clEnqueueReadImage(
                        queue,
                        it.handle(),
                        CL_TRUE,
                        [0; 3].as_ptr(),
                        size.as_ptr(),
                        0,
                        0,
                        pixels,
                        0,
                        null(),
                        null_mut()
                    ))
                }
            }
        }
    }
}

impl Drop for Bound<'_> {
    fn drop(&mut self) {
        if let (&Place::Svm(svm), Some(free)) = (&self.place, cl::table().clSVMFree) {
            // SAFETY: the allocation is this value's own, and no command is using it.
            unsafe { free(self.device.context.handle(), svm) };
        }
    }
}
