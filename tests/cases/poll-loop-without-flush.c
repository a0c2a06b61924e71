// expect: missing-flush, a warning will do
// The host polls a kernel that a driver need never start.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    cl_event done;
    launch(&s, s.queue, NULL, &done); // <- here
    WHEN_FIXED(OK(clFlush(s.queue)));
    while (status_of(done) != CL_COMPLETE) {}
    OK(clReleaseEvent(done));
    scene_close(&s);
}
