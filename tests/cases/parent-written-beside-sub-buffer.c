// expect: device-race
// A parent is written outside its sub-buffer while that is in use. The specification makes no exception for that.
#include "scene.h"

int main(void) {
    Scene s = scene_open(4096, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_buffer_region first_half = {0, s.bytes / 2};
    cl_mem half = clCreateSubBuffer(s.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &first_half, NULL);
    OK(clEnqueueFillBuffer(other, half, "\1", 1, 0, first_half.size, 0, NULL, NULL));
    WHEN_FIXED(OK(clFinish(other)));
    OK(clEnqueueFillBuffer(s.queue, s.buffer, "\2", 1, s.bytes / 2, s.bytes / 2, 0, NULL, NULL)); // <- here
    OK(clFinish(other));
    OK(clReleaseMemObject(half));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
}
