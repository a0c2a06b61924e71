// expect: kernel-out-of-bounds
// flags: --kernels
// The pointer is to the second half of an allocation, and the grid is that of the whole.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *half_way) { half_way[get_global_id(0)] = 1; }");
    int *all = clSVMAlloc(rig.context, CL_MEM_READ_WRITE, 10 * sizeof(int), 0);
    OK(clSetKernelArgSVMPointer(k, 0, all + 5));
    run(PICK(10, 5)); // <- here
    OK(clFinish(queue));
    clSVMFree(rig.context, all);
    return finish(0);
}
