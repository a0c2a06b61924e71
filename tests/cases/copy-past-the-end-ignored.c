// expect: api-error
// A read of too many bytes fails, and nobody looks at the result.
#include "scene.h"

int main(void) {
    Scene s = scene_open(8, 7);
    int result[16];
    size_t bytes = s.bytes;
    WHEN_BUGGY(bytes = sizeof result);
    clEnqueueReadBuffer(s.queue, s.buffer, CL_TRUE, 0, bytes, result, 0, NULL, NULL); // <- here
    scene_close(&s);
}
