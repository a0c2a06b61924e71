// expect: blocking-in-callback
// A buffer's destructor callback finishes an idle queue.
#include "scene.h"
#include <semaphore.h>

static sem_t done;

static void CL_CALLBACK deleted(cl_mem buffer, void *queue) {
    WHEN_BUGGY(OK(clFinish(queue))); // <- here
    sem_post(&done);
}

int main(void) {
    Scene s = scene_open(8, 0);
    sem_init(&done, 0, 0);
    cl_mem scratch = new_buffer(&s.rig, 0, s.bytes, NULL);
    OK(clSetMemObjectDestructorCallback(scratch, deleted, s.queue));
    OK(clReleaseMemObject(scratch));
    while (sem_wait(&done)) {}
    scene_close(&s);
}
