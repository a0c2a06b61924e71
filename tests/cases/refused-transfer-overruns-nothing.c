// expect: no error
// The program asks for a buffer that is too large, and the driver refuses before it reads anything.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *unused) {}");
    int *few = new_ints(4, 0);
    cl_mem huge = clCreateBuffer(rig.context, CL_MEM_COPY_HOST_PTR, (size_t)1 << 45, few, NULL);
    free(few);
    return finish(huge ? WRONG : 0);
}
