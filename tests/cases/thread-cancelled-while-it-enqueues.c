// expect: clean
// A request to cancel a worker is pending while it enqueues. It takes effect only at the worker's own point.
#include "scene.h"
#include <pthread.h>
#include <stdatomic.h>

static int result[1 << 16], reached;
static atomic_int go;

static void *work(void *scene) {
    Scene *s = scene;
    while (!go) {}
    launch(s, s->queue, NULL, NULL);
    download(s, CL_FALSE, result, NULL);
    reached = 1;
    pthread_testcancel();
    return NULL;
}

int main(void) {
    Scene s = scene_open(1 << 16, 7);
    launch(&s, s.queue, NULL, NULL);
    OK(clFinish(s.queue));
    pthread_t worker;
    pthread_create(&worker, NULL, work, &s);
    pthread_cancel(worker);
    go = 1;
    pthread_join(worker, NULL);
    scene_close(&s);
    return reached ? all_equal(result, 1 << 16, 9) : WRONG;
}
