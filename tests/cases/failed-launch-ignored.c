// expect: api-error, a warning will do
// The local size does not divide the global one, and nobody looks at the result. The twin searches for one that does.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    size_t local = 1 << 20;
    while (clEnqueueNDRangeKernel(s.queue, s.add, 1, NULL, &s.count, &local, 0, NULL, NULL)) { // <- here
        WHEN_BUGGY(break);
        local /= 2;
    }
    scene_close(&s);
}
