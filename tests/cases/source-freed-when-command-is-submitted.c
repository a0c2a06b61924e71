// expect: host-freed-in-flight
// The callback that frees the source is registered for CL_SUBMITTED, which says nothing about the transfer.
#include "scene.h"
#include <semaphore.h>

static sem_t freed;

static void CL_CALLBACK free_source(cl_event event, cl_int state, void *source) {
    free(source); // <- here
    sem_post(&freed);
}

int main(void) {
    Scene s = scene_open(500, 0);
    int *source = new_ints(s.count, 1);
    cl_int when = CL_COMPLETE;
    cl_event sent;
    WHEN_BUGGY(when = CL_SUBMITTED);
    sem_init(&freed, 0, 0);
    upload(&s, CL_FALSE, source, &sent);
    OK(clSetEventCallback(sent, when, free_source, source));
    OK(clFlush(s.queue));
    sem_wait(&freed);
    OK(clReleaseEvent(sent));
    scene_close(&s);
}
