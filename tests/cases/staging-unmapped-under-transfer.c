// expect: host-freed-in-flight
// Pinned staging is unmapped on one queue while an upload from it is pending on another.
#include "scene.h"

int main(void) {
    Scene s = scene_open(5000, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_mem pinned = new_buffer(&s.rig, CL_MEM_ALLOC_HOST_PTR, s.bytes, NULL);
    int *staging = map(&s, pinned, CL_TRUE, CL_MAP_WRITE);
    memset(staging, 0, s.bytes);
    OK(clEnqueueWriteBuffer(other, s.buffer, CL_FALSE, 0, s.bytes, staging, 0, NULL, NULL));
    WHEN_FIXED(OK(clFinish(other)));
    unmap(&s, pinned, staging); // <- here
    OK(clFinish(other));
    OK(clFinish(s.queue));
    OK(clReleaseMemObject(pinned));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
}
