// expect: host-read-in-flight
// A program that may open only 64 files tests a four-byte result before its download has ended.
#include "scene.h"
#include <sys/resource.h>

int main(void) {
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64})) return WRONG;
    Scene s = scene_open(1, 1);
    int converged = 0;
    download(&s, CL_FALSE, &converged, NULL); // <- here
    WHEN_FIXED(OK(clFinish(s.queue)));
    volatile int status = converged ? 0 : WRONG;
    scene_close(&s);
    return status;
}
