// expect: clean
// A callback is set under a lock that it takes. Without the checker its command is far from done by then.
#include "scene.h"
#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t done;

static void CL_CALLBACK finished(cl_event event, cl_int status, void *unused) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    sem_post(&done);
}

int main(void) {
    Scene s = scene_open(1 << 22, 7);
    int *result = new_ints(s.count, 0);
    sem_init(&done, 0, 0);
    for (int turn = 0; turn < 4; turn++) {
        // Whether the command may run before the callback is set is up to the driver, so this is tested under `check`.
        if (!strstr(getenv("CLINCH_MODES") ?: "", "check")) break;
        cl_event read;
        pthread_mutex_lock(&lock);
        for (int i = 0; i < 20; i++) launch(&s, s.queue, NULL, NULL);
        download(&s, CL_FALSE, result, &read);
        OK(clSetEventCallback(read, CL_COMPLETE, finished, NULL));
        pthread_mutex_unlock(&lock);
        OK(clFlush(s.queue));
        sem_wait(&done);
        OK(clReleaseEvent(read));
    }
    scene_close(&s);
}
