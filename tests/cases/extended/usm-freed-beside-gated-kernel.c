// expect: clean
// driver: intel
// A blocking free does not wait for a kernel that has no use for the allocation.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(1000, 0);
    int *used = SHARED_USM(s.bytes), *unused = DEVICE_USM(s.bytes);
    memset(used, 0, s.bytes);
    POINT(s.add, 0, used);
    cl_event gate = new_gate(&s.rig);
    launch(&s, s.queue, &gate, NULL);
    OK(EXT(clMemBlockingFreeINTEL)(s.rig.context, unused));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(s.queue));
    int status = all_equal(used, s.count, 1);
    OK(clReleaseEvent(gate));
    FREE_USM(used);
    scene_close(&s);
    return status;
}
