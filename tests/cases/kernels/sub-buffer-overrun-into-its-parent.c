// expect: kernel-out-of-bounds
// flags: --kernels
// The kernel runs past its sub-buffer, into bytes that the parent has.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *part) { part[get_global_id(0)] = 1; }");
    cl_mem whole = ints(CL_MEM_HOST_NO_ACCESS, 4096, 0);
    cl_buffer_region region = {4096, 1024};
    cl_mem part = kept(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL));
    ARG(k, 0, part);
    run(PICK(1024, 256)); // <- here
    return finish(0);
}
