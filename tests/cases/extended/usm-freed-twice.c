// expect: use-after-release
// driver: intel, pocl7
// One allocation is freed twice.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(1000, 0);
    int *device = DEVICE_USM(s.bytes);
    FREE_USM(device);
    WHEN_BUGGY(FREE_USM(device)); // <- here
    scene_close(&s);
}
