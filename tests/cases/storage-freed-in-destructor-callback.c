// expect: clean
// The memory of a buffer is freed when the driver deletes it, which may be before the host has waited.
#include "scene.h"
#include <semaphore.h>

static sem_t freed;

static void CL_CALLBACK deleted(cl_mem buffer, void *storage) {
    free(storage);
    sem_post(&freed);
}

int main(void) {
    int *storage = new_ints(5000, 7);
    Scene s = scene_over(5000, CL_MEM_USE_HOST_PTR, storage);
    sem_init(&freed, 0, 0);
    OK(clSetMemObjectDestructorCallback(s.buffer, deleted, storage));
    launch(&s, s.queue, NULL, NULL);
    OK(clFlush(s.queue));
    OK(clReleaseMemObject(s.buffer));
    s.buffer = NULL;
    scene_close(&s);
    sem_wait(&freed);
}
