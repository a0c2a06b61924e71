// expect: host-write-in-flight
// An element is changed and changed back before the wait, which no comparison can see.
#include "scene.h"

int main(void) {
    Scene s = scene_open(200, 0);
    volatile int *source = new_ints(s.count, 3);
    upload(&s, CL_FALSE, (void *)source, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    source[77] = 4; // <- here
    source[77] = 3;
    scene_close(&s);
    free((void *)source);
}
