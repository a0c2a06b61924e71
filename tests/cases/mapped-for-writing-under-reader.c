// expect: device-race
// A buffer is mapped for writing while a copy on another queue may still have to read it.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 7);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_mem copy = new_buffer(&s.rig, 0, s.bytes, NULL);
    OK(clEnqueueCopyBuffer(other, s.buffer, copy, 0, 0, s.bytes, 0, NULL, NULL));
    WHEN_FIXED(OK(clFinish(other)));
    int *mapped = map(&s, s.buffer, CL_TRUE, CL_MAP_WRITE); // <- here
    OK(clFinish(other));
    unmap(&s, s.buffer, mapped);
    OK(clReleaseMemObject(copy));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
}
