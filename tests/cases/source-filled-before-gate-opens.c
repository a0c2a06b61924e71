// expect: host-write-in-flight, a warning will do
// The source is filled after the enqueue, though before the user event that the write waits for is set.
#include "scene.h"

int main(void) {
    Scene s = scene_open(1, 0);
    int *source = new_ints(1, 0);
    cl_event gate = new_gate(&s.rig);
    WHEN_FIXED(*source = 6);
    OK(clEnqueueWriteBuffer(s.queue, s.buffer, CL_FALSE, 0, s.bytes, source, 1, &gate, NULL));
    WHEN_BUGGY(*source = 6); // <- here
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    int status = buffer_holds(&s, 6);
    OK(clReleaseEvent(gate));
    scene_close(&s);
    free(source);
    return status;
}
