// expect: host-freed-in-flight
// A worker starts a read into its own stack, and ends.
#include "scene.h"
#include <pthread.h>

static void *work(void *scene) {
    int result[16];
    download(scene, CL_FALSE, result, NULL); // <- here
    WHEN_FIXED(OK(clFinish(((Scene *)scene)->queue)));
    pthread_exit(NULL);
}

int main(void) {
    Scene s = scene_open(16, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, work, &s);
    pthread_join(thread, NULL);
    scene_close(&s);
}
