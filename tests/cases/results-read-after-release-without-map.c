// expect: host-ptr-unmapped-access, a warning will do
// Releasing a CL_MEM_USE_HOST_PTR buffer is taken for a write-back.
#include "scene.h"

int main(void) {
    int *storage = new_ints(100, 7);
    Scene s = scene_over(100, CL_MEM_USE_HOST_PTR, storage);
    launch(&s, s.queue, NULL, NULL);
    WHEN_FIXED(download(&s, CL_FALSE, storage, NULL));
    scene_close(&s);
    int status = all_equal(storage, s.count, 8); // <- here
    free(storage);
    return status;
}
