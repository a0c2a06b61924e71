// expect: device-race, a warning will do
// Two queues fill different halves of one object, which is not portable.
#include "scene.h"

int main(void) {
    Scene s = scene_open(4096, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    OK(clEnqueueFillBuffer(other, s.buffer, "\1", 1, 0, s.bytes / 2, 0, NULL, NULL));
    WHEN_FIXED(OK(clFinish(other)));
    OK(clEnqueueFillBuffer(s.queue, s.buffer, "\2", 1, s.bytes / 2, s.bytes / 2, 0, NULL, NULL)); // <- here
    OK(clFinish(other));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
}
