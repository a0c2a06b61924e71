// expect: use-while-mapped
// Coarse-grained SVM is filled through a map, and the unmap is forgotten.
#include "scene.h"

int main(void) {
    Scene s = scene_open(64, 0);
    int *shared = new_svm(&s, 0);
    OK(clEnqueueSVMMap(s.queue, CL_TRUE, CL_MAP_WRITE, shared, s.bytes, 0, NULL, NULL));
    memset(shared, 0, s.bytes);
    WHEN_FIXED(OK(clEnqueueSVMUnmap(s.queue, shared, 0, NULL, NULL)));
    OK(clSetKernelArgSVMPointer(s.add, 0, shared));
    launch(&s, s.queue, NULL, NULL); // <- here
    OK(clFinish(s.queue));
    clSVMFree(s.rig.context, shared);
    scene_close(&s);
}
