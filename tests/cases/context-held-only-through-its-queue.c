// expect: clean
// The program gives up its context, asks a queue for it, and retains it again. Intel's CPU runtime refuses that.
// driver: pocl3
#include "scene.h"

int main(void) {
    Scene s = scene_open(8, 0);
    OK(clReleaseContext(s.rig.context));
    OK(clGetCommandQueueInfo(s.queue, CL_QUEUE_CONTEXT, sizeof s.rig.context, &s.rig.context, NULL));
    OK(clRetainContext(s.rig.context));
    OK(clReleaseMemObject(new_buffer(&s.rig, 0, s.bytes, NULL)));
    scene_close(&s);
}
