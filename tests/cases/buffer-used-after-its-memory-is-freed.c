// expect: host-ptr-freed
// The memory of an idle CL_MEM_USE_HOST_PTR buffer is freed, and the buffer is then read.
#include "scene.h"

int main(void) {
    int *storage = new_ints(100, 7), copy[100];
    Scene s = scene_over(100, CL_MEM_USE_HOST_PTR, storage);
    WHEN_BUGGY(free(storage));
    download(&s, CL_TRUE, copy, NULL); // <- here
    scene_close(&s);
    WHEN_FIXED(free(storage));
}
