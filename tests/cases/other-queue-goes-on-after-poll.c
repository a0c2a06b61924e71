// expect: poll-as-sync, a warning will do
// A kernel is polled, and another queue then uses its buffer with no event.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_event done;
    launch(&s, other, NULL, &done);
    OK(clFlush(other));
    while (status_of(done) != CL_COMPLETE) {}
    WHEN_FIXED(OK(clWaitForEvents(1, &done)));
    int status = buffer_holds(&s, 1); // <- here
    OK(clReleaseEvent(done));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
