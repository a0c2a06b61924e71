// expect: deadlock
// The thread that would set the user event first joins the thread that waits behind it.
#include "scene.h"
#include <pthread.h>

static void *finish(void *queue) {
    OK(clFinish(queue)); // <- here
    return NULL;
}

int main(void) {
    Scene s = scene_open(8, 0);
    cl_event gate = new_gate(&s.rig);
    pthread_t thread;
    launch(&s, s.queue, &gate, NULL);
    pthread_create(&thread, NULL, finish, s.queue);
    WHEN_BUGGY(pthread_join(thread, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    WHEN_FIXED(pthread_join(thread, NULL));
    OK(clReleaseEvent(gate));
    scene_close(&s);
}
