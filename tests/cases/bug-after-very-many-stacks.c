// expect: use-after-release
// A recursion makes calls from a quarter of a million different stacks, more than the checker keeps whole.
#include "scene.h"

static __attribute__((noinline)) void descend(cl_mem buffer, int depth) {
    if (depth == 0) {
        OK(clRetainMemObject(buffer));
        OK(clReleaseMemObject(buffer));
    }
    if (depth > 0) descend(buffer, depth - 1);
    if (depth > 23) descend(buffer, depth - 1);
    __asm__ volatile("");
}

int main(void) {
    Scene s = scene_open(100, 0);
    descend(s.buffer, 41);
    cl_event gate = new_gate(&s.rig);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clReleaseEvent(gate));
    WHEN_BUGGY(clReleaseEvent(gate)); // <- here
    scene_close(&s);
}
