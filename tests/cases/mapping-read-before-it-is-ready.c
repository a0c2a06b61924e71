// expect: host-read-in-flight
// A non-blocking map returns its pointer at once, but the contents come later.
#include "scene.h"

int main(void) {
    Scene s = scene_open(300, 7);
    launch(&s, s.queue, NULL, NULL);
    int *mapped = map(&s, s.buffer, CL_FALSE, CL_MAP_READ);
    WHEN_FIXED(OK(clFinish(s.queue)));
    volatile int seen = mapped[123]; // <- here
    unmap(&s, s.buffer, mapped);
    scene_close(&s);
    return seen == 8 ? 0 : WRONG;
}
