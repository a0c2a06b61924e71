// expect: host-freed-in-flight
// The command that frees SVM sits on another queue than the kernel that uses it.
#include "scene.h"

int main(void) {
    Scene s = scene_open(64, 0);
    void *shared = new_svm(&s, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    OK(clSetKernelArgSVMPointer(s.add, 0, shared));
    launch(&s, s.queue, NULL, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    OK(clEnqueueSVMFree(other, 1, &shared, NULL, NULL, 0, NULL, NULL)); // <- here
    OK(clFinish(other));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
}
