// expect: clean
// flags: --kernels
// unchecked: CLINCH_TRIAL_SECONDS
// The kernel spins until the host sets a flag, which a copy of it never sees.
#include "trial.h"

int main(void) {
    open_with("kernel void k(volatile global int *flag, global int *out) { while (!*flag) {} *out = 1; }");
    volatile int *flag = clSVMAlloc(rig.context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, sizeof(int), 0);
    cl_mem out = ints(0, 1, 0);
    *flag = 0;
    OK(clSetKernelArgSVMPointer(k, 0, (void *)flag));
    ARG(k, 1, out);
    run(1);
    OK(clFlush(queue));
    *flag = 1;
    int status = holds(out, 1, 1);
    clSVMFree(rig.context, (void *)flag);
    return finish(status);
}
