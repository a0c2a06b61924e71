// expect: use-after-unmap
// A small mapping's pointer is kept, and written after a kernel has run.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    int *mapped = map(&s, s.buffer, CL_TRUE, CL_MAP_WRITE);
    unmap(&s, s.buffer, mapped);
    launch(&s, s.queue, NULL, NULL);
    OK(clFinish(s.queue));
    WHEN_FIXED(mapped = map(&s, s.buffer, CL_TRUE, CL_MAP_WRITE));
    mapped[50] = 1; // <- here
    WHEN_FIXED(unmap(&s, s.buffer, mapped));
    scene_close(&s);
}
