// expect: use-after-release
// A released event is waited for, after the driver has had every chance to reuse its address.
#include "scene.h"

int main(void) {
    Scene s = scene_open(8, 0);
    cl_event first, later[8];
    launch(&s, s.queue, NULL, &first);
    OK(clFinish(s.queue));
    WHEN_BUGGY(OK(clReleaseEvent(first)));
    for (int i = 0; i < 8; i++) launch(&s, s.queue, NULL, &later[i]);
    OK(clRetainEvent(later[0]));
    OK(clReleaseEvent(later[0]));
    OK(clReleaseEvent(first)); // <- here
    for (int i = 0; i < 8; i++) OK(clReleaseEvent(later[i]));
    scene_close(&s);
}
