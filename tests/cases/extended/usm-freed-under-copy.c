// expect: host-freed-in-flight
// driver: intel, pocl7
// Only the blocking free waits for the copy that reads the allocation, and so for what came before that.
#include "extensions.h"
#include <unistd.h>

int main(void) {
    Scene s = scene_open(5000, 0);
    int *device = DEVICE_USM(s.bytes), *in = new_ints(s.count, 3), *out = new_ints(s.count, 0);
    COPY(s.queue, CL_FALSE, device, in, s.bytes);
    COPY(s.queue, CL_FALSE, out, device, s.bytes);
    OK(clFlush(s.queue));
    WHEN_BUGGY(usleep(300000));
    WHEN_BUGGY(FREE_USM(device)); // <- here
    WHEN_FIXED(OK(EXT(clMemBlockingFreeINTEL)(s.rig.context, device)));
    WHEN_BUGGY(OK(clFinish(s.queue)));
    free(in);
    int status = all_equal(out, s.count, 3);
    free(out);
    scene_close(&s);
    return status;
}
