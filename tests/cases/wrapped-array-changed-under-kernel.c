// expect: host-ptr-unmapped-access
// The host changes the array behind a buffer while a kernel on that buffer is pending.
#include "scene.h"

int main(void) {
    int *storage = new_ints(300, 7);
    Scene s = scene_over(300, CL_MEM_USE_HOST_PTR, storage);
    launch(&s, s.queue, NULL, NULL);
    WHEN_FIXED(map(&s, s.buffer, CL_TRUE, CL_MAP_WRITE));
    storage[150] = 0; // <- here
    WHEN_FIXED(unmap(&s, s.buffer, storage));
    scene_close(&s);
    free(storage);
}
