// expect: clean
// Maps for reading may overlap. One is still pending, and the program reads through the other, which blocked.
#include "scene.h"

int main(void) {
    Scene s = scene_open(1 << 14, 7), other = s;
    other.queue = new_queue(&s.rig, 0);
    int *pending = map(&s, s.buffer, CL_FALSE, CL_MAP_READ);
    int *ready = map(&other, s.buffer, CL_TRUE, CL_MAP_READ);
    int status = all_equal(ready, s.count, 7);
    OK(clFinish(s.queue));
    unmap(&other, s.buffer, ready);
    OK(clFinish(other.queue));
    unmap(&s, s.buffer, pending);
    OK(clReleaseCommandQueue(other.queue));
    scene_close(&s);
    return status;
}
