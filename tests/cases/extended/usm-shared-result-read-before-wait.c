// expect: host-read-in-flight
// driver: intel, pocl7
// A kernel writes shared memory, and the host reads it with no wait.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(5000, 0);
    int *shared = SHARED_USM(s.bytes);
    memset(shared, 0, s.bytes);
    POINT(s.add, 0, shared);
    launch(&s, s.queue, NULL, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    int status = shared[s.count / 2] == 1 ? 0 : WRONG; // <- here
    OK(clFinish(s.queue));
    FREE_USM(shared);
    scene_close(&s);
    return status;
}
