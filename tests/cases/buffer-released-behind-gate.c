// expect: api-error, a warning will do
// While a command waits for an unset user event, releasing its buffer is undefined.
#include "scene.h"

int main(void) {
    Scene s = scene_open(8, 0);
    cl_event gate = new_gate(&s.rig);
    launch(&s, s.queue, &gate, NULL);
    WHEN_BUGGY(OK(clReleaseMemObject(s.buffer))); // <- here
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    WHEN_BUGGY(s.buffer = NULL);
    OK(clReleaseEvent(gate));
    scene_close(&s);
}
