// expect: clean
// In each frame main sets a default, a helper thread replaces it and is joined, and main launches. Nothing overlaps.
#include "scene.h"
#include <pthread.h>

static void *tune(void *kernel) {
    int amount = 5;
    ARG(kernel, 1, amount);
    return NULL;
}

int main(void) {
    Scene s = scene_open(16, 7);
    int fallback = 1;
    for (int frame = 0; frame < 2; frame++) {
        pthread_t helper;
        ARG(s.add, 1, fallback);
        pthread_create(&helper, NULL, tune, s.add);
        pthread_join(helper, NULL);
        launch(&s, s.queue, NULL, NULL);
    }
    int status = buffer_holds(&s, 17);
    scene_close(&s);
    return status;
}
