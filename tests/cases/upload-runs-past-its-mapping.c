// expect: transfer-out-of-bounds
// Half of a staging buffer is mapped, and all of it is uploaded.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *unused) {}");
    cl_mem staging = ints(CL_MEM_ALLOC_HOST_PTR, 512, 1), target = unset_ints(0, 512);
    int *mapped = clEnqueueMapBuffer(queue, staging, CL_TRUE, CL_MAP_READ, 0, PICK(1024, 2048), 0, NULL, NULL, NULL);
    OK(clEnqueueWriteBuffer(queue, target, CL_TRUE, 0, 2048, mapped, 0, NULL, NULL)); // <- here
    OK(clEnqueueUnmapMemObject(queue, staging, mapped, 0, NULL, NULL));
    return finish(holds(target, 512, 1));
}
