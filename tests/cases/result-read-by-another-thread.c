// expect: host-read-in-flight
// A consumer thread is handed a large result that nobody has waited for.
#include "scene.h"
#include <pthread.h>

static void *consume(void *result) {
    return (void *)(size_t)((int *)result)[5000]; // <- here
}

int main(void) {
    Scene s = scene_open(10000, 7);
    int *result = new_ints(s.count, 0);
    pthread_t thread;
    void *seen;
    download(&s, CL_FALSE, result, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    pthread_create(&thread, NULL, consume, result);
    pthread_join(thread, &seen);
    scene_close(&s);
    free(result);
    return seen == (void *)7 ? 0 : WRONG;
}
