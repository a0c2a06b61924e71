// expect: clean
// An extension function makes images, which get the addresses of buffers that were released.
// layer: extensions.c
#include "case.h"

typedef cl_mem (*CreateImage)(cl_context, const cl_ulong *, cl_mem_flags, const cl_image_format *,
                              const cl_image_desc *, void *, cl_int *);

int main(void) {
    Rig rig = rig_open();
    cl_platform_id platform;
    OK(clGetDeviceInfo(rig.device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    CreateImage create = clGetExtensionFunctionAddressForPlatform(platform, "clCreateImageWithPropertiesINTEL");
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 8, 8};
    for (int i = 0; i < 300; i++) {
        cl_int err;
        OK(clReleaseMemObject(new_buffer(&rig, CL_MEM_READ_WRITE, 64, NULL)));
        cl_mem image = create(rig.context, NULL, CL_MEM_READ_WRITE, &format, &shape, NULL, &err);
        OK(err);
        OK(clReleaseMemObject(image));
    }
    rig_close(&rig);
}
