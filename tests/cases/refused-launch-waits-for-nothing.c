// expect: no error
// The driver refuses a group size, and the program falls back to another. No command waits for the first user event.
#include "scene.h"

int main(void) {
    Scene s = scene_open(1 << 16, 7);
    size_t group_sizes[] = {1 << 16, 64};
    for (int i = 0; i < 2; i++) {
        cl_event gate = new_gate(&s.rig);
        cl_int status = clEnqueueNDRangeKernel(s.queue, s.add, 1, NULL, &s.count, &group_sizes[i], 1, &gate, NULL);
        if (status == CL_SUCCESS) OK(clSetUserEventStatus(gate, CL_COMPLETE));
        OK(clReleaseEvent(gate));
    }
    int status = buffer_holds(&s, 8);
    scene_close(&s);
    return status;
}
