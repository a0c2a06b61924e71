// expect: host-freed-in-flight, a warning will do
// A native kernel gets a copy of its arguments, but not of what they point to.
#include "scene.h"

static void CL_CALLBACK look(void *argument) { (void)**(volatile int **)argument; }

int main(void) {
    Scene s = scene_open(8, 0);
    int *data = new_ints(8, 0);
    if (clEnqueueNativeKernel(s.queue, look, &data, sizeof data, 0, NULL, NULL, 0, NULL, NULL)) return SKIP;
    WHEN_FIXED(OK(clFinish(s.queue)));
    free(data); // <- here
    scene_close(&s);
}
