// expect: host-freed-in-flight
// A helper uploads a local, works for a long time and returns. Nothing overwrites the dead variable.
#include "scene.h"

__attribute__((noinline)) static void send(Scene *s) {
    int value = 5;
    upload(s, CL_FALSE, &value, NULL); // <- here
    long_host_work();
    WHEN_FIXED(OK(clFinish(s->queue)));
}

int main(void) {
    Scene s = scene_open(1, 0);
    send(&s);
    scene_close(&s);
}
