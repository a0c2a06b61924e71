/* Returns from main with a download pending. A destructor takes its destination away, and with -DFIXED waits first. */
#include "scene.h"
#include <sys/mman.h>

static Scene scene;
static int *result;

static void destroy(void) {
    WHEN_FIXED(OK(clFinish(scene.queue)));
    WHEN_FIXED(if (all_equal(result, scene.count, 9)) _Exit(WRONG));
    /* Unlike a free, this gives clinch no reason to fault, so only a download that really runs can crash. */
    mprotect(result, scene.bytes, PROT_NONE);
}

int main(void) {
    scene = scene_open(1 << 22, 0);
    result = mmap(NULL, scene.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    atexit(destroy);
    /* Some drivers compile at the first launch, which they cannot do during the exit. */
    launch(&scene, scene.queue, NULL, NULL);
    OK(clFinish(scene.queue));
    for (int i = 0; i < 8; i++) launch(&scene, scene.queue, NULL, NULL);
    download(&scene, CL_FALSE, result, NULL);
}
