//! The dispatch table that loaders, layers and drivers share.

use crate::*;

/// The slot of an old vendor extension, which clinch only passes along.
pub type Opaque = unsafe extern "system" fn();

/// OpenCL's functions in the order of `cl_icd_dispatch`. A missing function is `None`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "each field is the OpenCL function of its name")]
pub struct Table {
    pub clGetPlatformIDs: Option<signature::clGetPlatformIDs>,
    pub clGetPlatformInfo: Option<signature::clGetPlatformInfo>,
    pub clGetDeviceIDs: Option<signature::clGetDeviceIDs>,
    pub clGetDeviceInfo: Option<signature::clGetDeviceInfo>,
    pub clCreateContext: Option<signature::clCreateContext>,
    pub clCreateContextFromType: Option<signature::clCreateContextFromType>,
    pub clRetainContext: Option<signature::clRetainContext>,
    pub clReleaseContext: Option<signature::clReleaseContext>,
    pub clGetContextInfo: Option<signature::clGetContextInfo>,
    pub clCreateCommandQueue: Option<signature::clCreateCommandQueue>,
    pub clRetainCommandQueue: Option<signature::clRetainCommandQueue>,
    pub clReleaseCommandQueue: Option<signature::clReleaseCommandQueue>,
    pub clGetCommandQueueInfo: Option<signature::clGetCommandQueueInfo>,
    pub clSetCommandQueueProperty: Option<signature::clSetCommandQueueProperty>,
    pub clCreateBuffer: Option<signature::clCreateBuffer>,
    pub clCreateImage2D: Option<signature::clCreateImage2D>,
    pub clCreateImage3D: Option<signature::clCreateImage3D>,
    pub clRetainMemObject: Option<signature::clRetainMemObject>,
    pub clReleaseMemObject: Option<signature::clReleaseMemObject>,
    pub clGetSupportedImageFormats: Option<signature::clGetSupportedImageFormats>,
    pub clGetMemObjectInfo: Option<signature::clGetMemObjectInfo>,
    pub clGetImageInfo: Option<signature::clGetImageInfo>,
    pub clCreateSampler: Option<signature::clCreateSampler>,
    pub clRetainSampler: Option<signature::clRetainSampler>,
    pub clReleaseSampler: Option<signature::clReleaseSampler>,
    pub clGetSamplerInfo: Option<signature::clGetSamplerInfo>,
    pub clCreateProgramWithSource: Option<signature::clCreateProgramWithSource>,
    pub clCreateProgramWithBinary: Option<signature::clCreateProgramWithBinary>,
    pub clRetainProgram: Option<signature::clRetainProgram>,
    pub clReleaseProgram: Option<signature::clReleaseProgram>,
    pub clBuildProgram: Option<signature::clBuildProgram>,
    pub clUnloadCompiler: Option<signature::clUnloadCompiler>,
    pub clGetProgramInfo: Option<signature::clGetProgramInfo>,
    pub clGetProgramBuildInfo: Option<signature::clGetProgramBuildInfo>,
    pub clCreateKernel: Option<signature::clCreateKernel>,
    pub clCreateKernelsInProgram: Option<signature::clCreateKernelsInProgram>,
    pub clRetainKernel: Option<signature::clRetainKernel>,
    pub clReleaseKernel: Option<signature::clReleaseKernel>,
    pub clSetKernelArg: Option<signature::clSetKernelArg>,
    pub clGetKernelInfo: Option<signature::clGetKernelInfo>,
    pub clGetKernelWorkGroupInfo: Option<signature::clGetKernelWorkGroupInfo>,
    pub clWaitForEvents: Option<signature::clWaitForEvents>,
    pub clGetEventInfo: Option<signature::clGetEventInfo>,
    pub clRetainEvent: Option<signature::clRetainEvent>,
    pub clReleaseEvent: Option<signature::clReleaseEvent>,
    pub clGetEventProfilingInfo: Option<signature::clGetEventProfilingInfo>,
    pub clFlush: Option<signature::clFlush>,
    pub clFinish: Option<signature::clFinish>,
    pub clEnqueueReadBuffer: Option<signature::clEnqueueReadBuffer>,
    pub clEnqueueWriteBuffer: Option<signature::clEnqueueWriteBuffer>,
    pub clEnqueueCopyBuffer: Option<signature::clEnqueueCopyBuffer>,
    pub clEnqueueReadImage: Option<signature::clEnqueueReadImage>,
    pub clEnqueueWriteImage: Option<signature::clEnqueueWriteImage>,
    pub clEnqueueCopyImage: Option<signature::clEnqueueCopyImage>,
    pub clEnqueueCopyImageToBuffer: Option<signature::clEnqueueCopyImageToBuffer>,
    pub clEnqueueCopyBufferToImage: Option<signature::clEnqueueCopyBufferToImage>,
    pub clEnqueueMapBuffer: Option<signature::clEnqueueMapBuffer>,
    pub clEnqueueMapImage: Option<signature::clEnqueueMapImage>,
    pub clEnqueueUnmapMemObject: Option<signature::clEnqueueUnmapMemObject>,
    pub clEnqueueNDRangeKernel: Option<signature::clEnqueueNDRangeKernel>,
    pub clEnqueueTask: Option<signature::clEnqueueTask>,
    pub clEnqueueNativeKernel: Option<signature::clEnqueueNativeKernel>,
    pub clEnqueueMarker: Option<signature::clEnqueueMarker>,
    pub clEnqueueWaitForEvents: Option<signature::clEnqueueWaitForEvents>,
    pub clEnqueueBarrier: Option<signature::clEnqueueBarrier>,
    pub clGetExtensionFunctionAddress: Option<signature::clGetExtensionFunctionAddress>,
    pub clCreateFromGLBuffer: Option<signature::clCreateFromGLBuffer>,
    pub clCreateFromGLTexture2D: Option<signature::clCreateFromGLTexture2D>,
    pub clCreateFromGLTexture3D: Option<signature::clCreateFromGLTexture3D>,
    pub clCreateFromGLRenderbuffer: Option<signature::clCreateFromGLRenderbuffer>,
    pub clGetGLObjectInfo: Option<signature::clGetGLObjectInfo>,
    pub clGetGLTextureInfo: Option<signature::clGetGLTextureInfo>,
    pub clEnqueueAcquireGLObjects: Option<signature::clEnqueueAcquireGLObjects>,
    pub clEnqueueReleaseGLObjects: Option<signature::clEnqueueReleaseGLObjects>,
    pub clGetGLContextInfoKHR: Option<Opaque>,
    pub clGetDeviceIDsFromD3D10KHR: Option<Opaque>,
    pub clCreateFromD3D10BufferKHR: Option<Opaque>,
    pub clCreateFromD3D10Texture2DKHR: Option<Opaque>,
    pub clCreateFromD3D10Texture3DKHR: Option<Opaque>,
    pub clEnqueueAcquireD3D10ObjectsKHR: Option<Opaque>,
    pub clEnqueueReleaseD3D10ObjectsKHR: Option<Opaque>,
    pub clSetEventCallback: Option<signature::clSetEventCallback>,
    pub clCreateSubBuffer: Option<signature::clCreateSubBuffer>,
    pub clSetMemObjectDestructorCallback: Option<signature::clSetMemObjectDestructorCallback>,
    pub clCreateUserEvent: Option<signature::clCreateUserEvent>,
    pub clSetUserEventStatus: Option<signature::clSetUserEventStatus>,
    pub clEnqueueReadBufferRect: Option<signature::clEnqueueReadBufferRect>,
    pub clEnqueueWriteBufferRect: Option<signature::clEnqueueWriteBufferRect>,
    pub clEnqueueCopyBufferRect: Option<signature::clEnqueueCopyBufferRect>,
    pub clCreateSubDevicesEXT: Option<Opaque>,
    pub clRetainDeviceEXT: Option<Opaque>,
    pub clReleaseDeviceEXT: Option<Opaque>,
    pub clCreateEventFromGLsyncKHR: Option<Opaque>,
    pub clCreateSubDevices: Option<signature::clCreateSubDevices>,
    pub clRetainDevice: Option<signature::clRetainDevice>,
    pub clReleaseDevice: Option<signature::clReleaseDevice>,
    pub clCreateImage: Option<signature::clCreateImage>,
    pub clCreateProgramWithBuiltInKernels: Option<signature::clCreateProgramWithBuiltInKernels>,
    pub clCompileProgram: Option<signature::clCompileProgram>,
    pub clLinkProgram: Option<signature::clLinkProgram>,
    pub clUnloadPlatformCompiler: Option<signature::clUnloadPlatformCompiler>,
    pub clGetKernelArgInfo: Option<signature::clGetKernelArgInfo>,
    pub clEnqueueFillBuffer: Option<signature::clEnqueueFillBuffer>,
    pub clEnqueueFillImage: Option<signature::clEnqueueFillImage>,
    pub clEnqueueMigrateMemObjects: Option<signature::clEnqueueMigrateMemObjects>,
    pub clEnqueueMarkerWithWaitList: Option<signature::clEnqueueMarkerWithWaitList>,
    pub clEnqueueBarrierWithWaitList: Option<signature::clEnqueueBarrierWithWaitList>,
    pub clGetExtensionFunctionAddressForPlatform: Option<signature::clGetExtensionFunctionAddressForPlatform>,
    pub clCreateFromGLTexture: Option<signature::clCreateFromGLTexture>,
    pub clGetDeviceIDsFromD3D11KHR: Option<Opaque>,
    pub clCreateFromD3D11BufferKHR: Option<Opaque>,
    pub clCreateFromD3D11Texture2DKHR: Option<Opaque>,
    pub clCreateFromD3D11Texture3DKHR: Option<Opaque>,
    pub clCreateFromDX9MediaSurfaceKHR: Option<Opaque>,
    pub clEnqueueAcquireD3D11ObjectsKHR: Option<Opaque>,
    pub clEnqueueReleaseD3D11ObjectsKHR: Option<Opaque>,
    pub clGetDeviceIDsFromDX9MediaAdapterKHR: Option<Opaque>,
    pub clEnqueueAcquireDX9MediaSurfacesKHR: Option<Opaque>,
    pub clEnqueueReleaseDX9MediaSurfacesKHR: Option<Opaque>,
    pub clCreateFromEGLImageKHR: Option<Opaque>,
    pub clEnqueueAcquireEGLObjectsKHR: Option<Opaque>,
    pub clEnqueueReleaseEGLObjectsKHR: Option<Opaque>,
    pub clCreateEventFromEGLSyncKHR: Option<Opaque>,
    pub clCreateCommandQueueWithProperties: Option<signature::clCreateCommandQueueWithProperties>,
    pub clCreatePipe: Option<signature::clCreatePipe>,
    pub clGetPipeInfo: Option<signature::clGetPipeInfo>,
    pub clSVMAlloc: Option<signature::clSVMAlloc>,
    pub clSVMFree: Option<signature::clSVMFree>,
    pub clEnqueueSVMFree: Option<signature::clEnqueueSVMFree>,
    pub clEnqueueSVMMemcpy: Option<signature::clEnqueueSVMMemcpy>,
    pub clEnqueueSVMMemFill: Option<signature::clEnqueueSVMMemFill>,
    pub clEnqueueSVMMap: Option<signature::clEnqueueSVMMap>,
    pub clEnqueueSVMUnmap: Option<signature::clEnqueueSVMUnmap>,
    pub clCreateSamplerWithProperties: Option<signature::clCreateSamplerWithProperties>,
    pub clSetKernelArgSVMPointer: Option<signature::clSetKernelArgSVMPointer>,
    pub clSetKernelExecInfo: Option<signature::clSetKernelExecInfo>,
    pub clGetKernelSubGroupInfoKHR: Option<Opaque>,
    pub clCloneKernel: Option<signature::clCloneKernel>,
    pub clCreateProgramWithIL: Option<signature::clCreateProgramWithIL>,
    pub clEnqueueSVMMigrateMem: Option<signature::clEnqueueSVMMigrateMem>,
    pub clGetDeviceAndHostTimer: Option<signature::clGetDeviceAndHostTimer>,
    pub clGetHostTimer: Option<signature::clGetHostTimer>,
    pub clGetKernelSubGroupInfo: Option<signature::clGetKernelSubGroupInfo>,
    pub clSetDefaultDeviceCommandQueue: Option<signature::clSetDefaultDeviceCommandQueue>,
    pub clSetProgramReleaseCallback: Option<signature::clSetProgramReleaseCallback>,
    pub clSetProgramSpecializationConstant: Option<signature::clSetProgramSpecializationConstant>,
    pub clCreateBufferWithProperties: Option<signature::clCreateBufferWithProperties>,
    pub clCreateImageWithProperties: Option<signature::clCreateImageWithProperties>,
    pub clSetContextDestructorCallback: Option<signature::clSetContextDestructorCallback>,
}

impl Table {
    /// The number of slots.
    pub const LEN: usize = size_of::<Self>() / size_of::<usize>();
}

macro_rules! declare {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// The type of each function.
        pub mod signature {
            use crate::*;
            $(
                #[doc = concat!("The type of `", stringify!($name), "`.")]
                pub type $name = unsafe extern "system" fn($($parameter: $type),*) -> $result;
            )*
        }
        $(const _: () = assert!(std::mem::offset_of!(Table, $name) == $slot * size_of::<usize>());)*

        impl Table {
            /// Fills a table by asking `find` for the address of each function, null if it has none.
            ///
            /// # Safety
            /// Each address must be null or that of the OpenCL function with that name.
            pub unsafe fn resolve(mut find: impl FnMut(&std::ffi::CStr) -> *mut c_void) -> Self {
                let mut table = Self::default();
                $(
                    let name = const { c_name(concat!(stringify!($name), "\0")) };
                    // SAFETY: the caller vouches for the address, and null is `None`.
                    table.$name = unsafe { std::mem::transmute::<*mut c_void, Option<signature::$name>>(find(name)) };
                )*
                table
            }
        }
    };
}
for_each_function!(declare);

const fn c_name(name: &str) -> &std::ffi::CStr {
    match std::ffi::CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a function name ends in one NUL"),
    }
}
