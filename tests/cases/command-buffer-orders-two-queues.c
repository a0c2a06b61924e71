// expect: clean
// The event of an extension's command is all that orders a fill before a read on another queue.
#include "scene.h"
#include <CL/cl_ext.h>

#define EXTENSION(name) name##_fn name = (name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name)

int main(void) {
    Scene s = scene_open(100, 0);
    cl_platform_id platform;
    OK(clGetDeviceInfo(s.rig.device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    EXTENSION(clCreateCommandBufferKHR);
    EXTENSION(clFinalizeCommandBufferKHR);
    EXTENSION(clEnqueueCommandBufferKHR);
    EXTENSION(clReleaseCommandBufferKHR);
    if (!clCreateCommandBufferKHR) return SKIP;
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_command_buffer_khr recorded = clCreateCommandBufferKHR(1, &other, NULL, NULL);
    if (!recorded) return SKIP;
    OK(clFinalizeCommandBufferKHR(recorded));

    cl_event replayed;
    launch(&s, other, NULL, NULL);
    OK(clEnqueueCommandBufferKHR(0, NULL, recorded, 0, NULL, &replayed));
    OK(clWaitForEvents(1, &replayed));
    int status = buffer_holds(&s, 1);
    OK(clReleaseEvent(replayed));
    OK(clReleaseCommandBufferKHR(recorded));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
