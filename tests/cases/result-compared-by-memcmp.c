// expect: host-read-in-flight
// The C library reads the early result on the program's behalf.
#include "scene.h"

int main(void) {
    Scene s = scene_open(50, 7);
    int *result = new_ints(s.count, 0), *expected = new_ints(s.count, 7);
    download(&s, CL_FALSE, result, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    volatile int differs = memcmp(result, expected, s.bytes); // <- here
    scene_close(&s);
    free(result);
    free(expected);
    return differs ? WRONG : 0;
}
