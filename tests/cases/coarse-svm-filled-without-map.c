// expect: host-ptr-unmapped-access, a warning will do
// Coarse-grained SVM is initialised like ordinary memory.
#include "scene.h"

int main(void) {
    Scene s = scene_open(64, 0);
    int *shared = new_svm(&s, 0);
    WHEN_FIXED(OK(clEnqueueSVMMap(s.queue, CL_TRUE, CL_MAP_WRITE, shared, s.bytes, 0, NULL, NULL)));
    shared[20] = 1; // <- here
    WHEN_FIXED(OK(clEnqueueSVMUnmap(s.queue, shared, 0, NULL, NULL)));
    OK(clFinish(s.queue));
    clSVMFree(s.rig.context, shared);
    scene_close(&s);
}
