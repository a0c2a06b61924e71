// expect: clean
// A download cannot complete inside its enqueue, so the checker says that it is not fully watched.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 5);
    int *result = new_ints(s.count, 0);
    cl_event gate = new_gate(&s.rig);
    OK(clEnqueueReadBuffer(s.queue, s.buffer, CL_FALSE, 0, s.bytes, result, 1, &gate, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(s.queue));
    int status = all_equal(result, s.count, 5);
    free(result);
    OK(clReleaseEvent(gate));
    scene_close(&s);
    return status;
}
