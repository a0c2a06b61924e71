// expect: leak
// Each step retains the buffer and never releases it.
#include "scene.h"

int main(void) {
    Scene s = scene_open(8, 0);
    for (int step = 0; step < 20; step++) {
        OK(clRetainMemObject(s.buffer)); // <- here
        WHEN_FIXED(OK(clReleaseMemObject(s.buffer)));
    }
    scene_close(&s);
}
