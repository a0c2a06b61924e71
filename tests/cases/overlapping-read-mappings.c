// expect: clean
// A buffer is mapped for reading twice, a copy reads it meanwhile, and one mapping outlives the other.
#include "scene.h"

int main(void) {
    Scene s = scene_open(5000, 7);
    cl_mem copy = new_buffer(&s.rig, 0, s.bytes, NULL);
    int status = 0;
    for (int round = 0; round < 2; round++) {
        int *first = map(&s, s.buffer, CL_TRUE, CL_MAP_READ), *second = map(&s, s.buffer, CL_FALSE, CL_MAP_READ);
        status |= all_equal(first, s.count, 7 + round);
        OK(clEnqueueCopyBuffer(s.queue, s.buffer, copy, 0, 0, s.bytes, 0, NULL, NULL));
        unmap(&s, s.buffer, first);
        OK(clFinish(s.queue));
        status |= all_equal(second, s.count, 7 + round);
        unmap(&s, s.buffer, second);
        launch(&s, s.queue, NULL, NULL);
    }
    OK(clReleaseMemObject(copy));
    scene_close(&s);
    return status;
}
