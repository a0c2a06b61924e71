// expect: host-read-in-flight
// A scalar that is still to be read back is passed to the next kernel, and the driver copies it at once.
#include "scene.h"

int main(void) {
    Scene s = scene_open(1, 7);
    int amount = 0;
    download(&s, CL_FALSE, &amount, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    ARG(s.add, 1, amount); // <- here
    launch(&s, s.queue, NULL, NULL);
    int status = buffer_holds(&s, 14);
    scene_close(&s);
    return status;
}
