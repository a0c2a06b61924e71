// expect: host-read-in-flight
// driver: intel, pocl7
// The destination of a copy from device memory is read at once.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(5000, 0);
    int *device = DEVICE_USM(s.bytes), *host = HOST_USM(s.bytes);
    OK(EXT(clEnqueueMemFillINTEL)(s.queue, device, &(int){8}, sizeof(int), s.bytes, 0, NULL, NULL));
    POINT(s.add, 0, device);
    launch(&s, s.queue, NULL, NULL);
    COPY(s.queue, CL_FALSE, host, device, s.bytes); // <- here
    WHEN_FIXED(OK(clFinish(s.queue)));
    int status = all_equal(host, s.count, 9);
    OK(clFinish(s.queue));
    FREE_USM(device);
    FREE_USM(host);
    scene_close(&s);
    return status;
}
