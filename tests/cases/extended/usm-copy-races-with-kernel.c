// expect: device-race
// driver: intel, pocl7
// A kernel and a copy of its whole result are on two queues.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(5000, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    int *device = DEVICE_USM(s.bytes), *host = new_ints(s.count, 3);
    COPY(s.queue, CL_TRUE, device, host, s.bytes);
    POINT(s.add, 0, device);
    launch(&s, s.queue, NULL, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    COPY(other, CL_TRUE, host, device, s.bytes); // <- here
    int status = all_equal(host, s.count, 4);
    OK(clFinish(s.queue));
    FREE_USM(device);
    free(host);
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
