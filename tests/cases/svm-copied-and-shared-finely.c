// expect: clean
// Unmapped coarse-grained SVM is used by copies and a kernel, and fine-grained SVM by the host with no map.
#include "scene.h"

int main(void) {
    Scene s = scene_open(5000, 0);
    int *fine = new_svm(&s, CL_MEM_SVM_FINE_GRAIN_BUFFER), *coarse = new_svm(&s, 0);
    for (size_t i = 0; i < s.count; i++) fine[i] = 3;
    OK(clEnqueueSVMMemcpy(s.queue, CL_FALSE, coarse, fine, s.bytes, 0, NULL, NULL));
    OK(clSetKernelArgSVMPointer(s.add, 0, coarse));
    launch(&s, s.queue, NULL, NULL);
    OK(clEnqueueSVMMemcpy(s.queue, CL_FALSE, fine, coarse, s.bytes, 0, NULL, NULL));
    OK(clSetKernelArgSVMPointer(s.add, 0, fine));
    launch(&s, s.queue, NULL, NULL);
    OK(clEnqueueSVMFree(s.queue, 1, (void **)&coarse, NULL, NULL, 0, NULL, NULL));
    OK(clFinish(s.queue));
    int status = all_equal(fine, s.count, 5);
    clSVMFree(s.rig.context, fine);
    scene_close(&s);
    return status;
}
