// expect: clean
// A worker has all signals blocked, as in programs that use sigwait. It polls a download to its end, does not need the
// result, and clears the array.
#include "scene.h"
#include <pthread.h>
#include <signal.h>

static void *drop_frame(void *scene) {
    Scene *s = scene;
    volatile int *frame = new_ints(s->count, 0);
    cl_event done;
    download(s, CL_FALSE, (int *)frame, &done);
    OK(clFlush(s->queue));
    while (status_of(done) > CL_COMPLETE) {}
    for (size_t i = 0; i < s->count; i++) frame[i] = 0;
    OK(clReleaseEvent(done));
    OK(clFinish(s->queue));
    free((int *)frame);
    return NULL;
}

int main(void) {
    Scene s = scene_open(1 << 16, 7);
    sigset_t all;
    pthread_t worker;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_create(&worker, NULL, drop_frame, &s);
    pthread_join(worker, NULL);
    scene_close(&s);
}
