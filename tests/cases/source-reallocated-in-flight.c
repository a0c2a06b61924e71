// expect: host-freed-in-flight
// A list grows while its upload is pending.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    int *list = new_ints(s.count, 3);
    upload(&s, CL_FALSE, list, NULL); // <- here
    WHEN_FIXED(OK(clFinish(s.queue)));
    list = realloc(list, 100 * s.bytes);
    scene_close(&s);
    free(list);
}
