// expect: api-error
// Several calls fail, and the snapshot has the values that each report gives.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *out, int n) {}");
    cl_mem out = ints(0, 64, 0);
    ARG(k, 0, out);
#ifndef FIXED
    size_t wide = 64, items = 1;
    cl_buffer_region region = {16, 16};
    char bytes[512];
    clSetKernelArg(k, 1, sizeof wide, &wide); // <- here
    clSetKernelArg(k, 2, sizeof out, &out);
    clCreateSubBuffer(out, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    clCreateBuffer(rig.context, CL_MEM_READ_WRITE, sizeof bytes, bytes, NULL);
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof bytes, bytes, 0, NULL, NULL);
    clEnqueueNDRangeKernel(queue, k, 1, NULL, &items, NULL, 0, NULL, NULL);
#endif
    return finish(0);
}
