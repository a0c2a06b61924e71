// expect: clean
// One queue's share of the work is empty. Since OpenCL 2.1 such a launch succeeds, and touches nothing.
#include "scene.h"

int main(void) {
    Scene s = scene_open(16, 7);
    cl_command_queue other = new_queue(&s.rig, 0);
    size_t none = 0;
    int zeros[16] = {0};
    OK(clEnqueueNDRangeKernel(other, s.add, 1, NULL, &none, NULL, 0, NULL, NULL));
    upload(&s, CL_TRUE, zeros, NULL);
    OK(clFinish(other));
    int status = buffer_holds(&s, 0);
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
