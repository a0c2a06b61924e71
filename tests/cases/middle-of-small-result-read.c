// expect: host-read-in-flight
// One element from the middle of a result that has no whole page is used before the wait.
#include "scene.h"

int main(void) {
    Scene s = scene_open(256, 7);
    int *histogram = new_ints(s.count, 0);
    download(&s, CL_FALSE, histogram, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    volatile int bin = histogram[100]; // <- here
    scene_close(&s);
    free(histogram);
    return bin == 7 ? 0 : WRONG;
}
