// expect: host-ptr-unmapped-access
// driver: intel, pocl7
// The host reads a device allocation, which works only on a CPU device.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(5000, 0);
    int *device = DEVICE_USM(s.bytes), first;
    OK(EXT(clEnqueueMemFillINTEL)(s.queue, device, &(int){8}, sizeof(int), s.bytes, 0, NULL, NULL));
    OK(clFinish(s.queue));
    WHEN_FIXED(COPY(s.queue, CL_TRUE, &first, device, sizeof first));
    WHEN_BUGGY(first = *(volatile int *)device); // <- here
    if (first != 8) return WRONG;
    FREE_USM(device);
    scene_close(&s);
}
