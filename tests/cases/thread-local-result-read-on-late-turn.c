// expect: host-read-in-flight
// Every turn of a loop waits for its read except the tenth, and the destination is thread-local.
#include "scene.h"

static __thread int result[32];

int main(void) {
    Scene s = scene_open(32, 7);
    volatile int turns = 10, sum = 0;
    for (int turn = 1; turn <= turns; turn++) {
        download(&s, CL_FALSE, result, NULL);
        WHEN_BUGGY(if (turn < turns)) OK(clFinish(s.queue));
        sum += result[13]; // <- here
    }
    scene_close(&s);
    return sum == 70 ? 0 : WRONG;
}
