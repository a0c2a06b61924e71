// expect: use-while-mapped
// The unmap is on another queue than the kernel, so the kernel may start first.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    unmap(&s, s.buffer, map(&s, s.buffer, CL_TRUE, CL_MAP_WRITE));
    WHEN_FIXED(OK(clFinish(s.queue)));
    launch(&s, other, NULL, NULL); // <- here
    OK(clFinish(other));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
}
