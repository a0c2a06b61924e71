// expect: host-write-in-flight
// The next chunk of a file is read into the array whose upload is still pending.
#include "scene.h"

int main(void) {
    Scene s = scene_open(1 << 15, 0);
    int *chunk = new_ints(s.count, 3), status = 0;
    FILE *input = fopen("/dev/zero", "rb");
    for (int round = 0; round < 2; round++) {
        if (fread(chunk, 1, s.bytes, input) != s.bytes) status = BROKEN; // <- here
        upload(&s, CL_FALSE, chunk, NULL);
        WHEN_FIXED(OK(clFinish(s.queue)));
    }
    scene_close(&s);
    fclose(input);
    free(chunk);
    return status;
}
