// expect: host-write-in-flight
// One element in the middle of a small source changes, long after the enqueue. Only a comparison can see that.
#include "scene.h"

int main(void) {
    Scene s = scene_open(200, 0);
    int *source = new_ints(s.count, 3);
    upload(&s, CL_FALSE, source, NULL); // <- here
    long_host_work();
    WHEN_FIXED(OK(clFinish(s.queue)));
    source[77] = 4;
    scene_close(&s);
    free(source);
}
