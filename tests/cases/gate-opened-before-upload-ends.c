// expect: device-race
// The user event that holds a kernel back is set without waiting for the upload that the kernel needs.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_event gate = new_gate(&s.rig);
    int *source = new_ints(s.count, 1);
    launch(&s, other, &gate, NULL);
    upload(&s, CL_FALSE, source, NULL); // <- here
    WHEN_FIXED(OK(clFinish(s.queue)));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(other));
    OK(clReleaseEvent(gate));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    free(source);
}
