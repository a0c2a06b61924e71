// expect: device-race
// driver: pocl7
// A kernel gets a buffer by its address on the device, and another queue fills the buffer.
#include "extensions.h"

int main(void) {
    enum { PRIVATE_ADDRESS = 0x5000, ADDRESS = 0x5001 };
    Scene s = scene_open(1000, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    OK(clReleaseMemObject(s.buffer));
    s.buffer = clCreateBufferWithProperties(s.rig.context, (cl_mem_properties[]){PRIVATE_ADDRESS, CL_TRUE, 0}, 0, s.bytes, NULL, NULL);
    cl_ulong address;
    OK(clGetMemObjectInfo(s.buffer, ADDRESS, sizeof address, &address, NULL));
    OK(((cl_int(*)(cl_kernel, cl_uint, cl_ulong))look_up(&s, "clSetKernelArgDevicePointerEXT"))(s.add, 0, address));
    OK(clEnqueueFillBuffer(other, s.buffer, &(int){6}, sizeof(int), 0, s.bytes, 0, NULL, NULL));
    WHEN_FIXED(OK(clFinish(other)));
    launch(&s, s.queue, NULL, NULL); // <- here
    int status = buffer_holds(&s, 7);
    OK(clFinish(other));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
