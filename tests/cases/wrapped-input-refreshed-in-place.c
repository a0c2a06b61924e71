// expect: host-ptr-unmapped-access, a warning will do
// New input is put into an idle buffer's array. Only a write from that very array would tell the device.
#include "scene.h"

int main(void) {
    int *storage = new_ints(5000, 7);
    Scene s = scene_over(5000, CL_MEM_USE_HOST_PTR, storage);
    launch(&s, s.queue, NULL, NULL);
    OK(clFinish(s.queue));
    for (size_t i = 0; i < s.count; i++) storage[i] = 1; // <- here
    WHEN_FIXED(upload(&s, CL_TRUE, storage, NULL));
    launch(&s, s.queue, NULL, NULL);
    download(&s, CL_TRUE, storage, NULL);
    int status = all_equal(storage, s.count, 2);
    scene_close(&s);
    free(storage);
    return status;
}
