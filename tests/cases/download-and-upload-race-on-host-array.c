// expect: device-race
// A read fills the array that a write on another queue sends, with nothing between them.
#include "scene.h"

int main(void) {
    Scene s = scene_open(1000, 7);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_mem second = new_buffer(&s.rig, 0, s.bytes, NULL);
    int *relay = new_ints(s.count, 0);
    download(&s, CL_FALSE, relay, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    OK(clEnqueueWriteBuffer(other, second, CL_TRUE, 0, s.bytes, relay, 0, NULL, NULL)); // <- here
    OK(clReleaseMemObject(second));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    free(relay);
}
