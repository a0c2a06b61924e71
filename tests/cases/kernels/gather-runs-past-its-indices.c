// expect: kernel-out-of-bounds
// flags: --kernels
// The grid is too large for a gather, so the kernel takes indices from beyond their table, and writes beyond its result.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global const uint *from, global const int *in, global int *out) {\n"
              "    out[get_global_id(0)] = in[from[get_global_id(0)] & 0x7fffffff] + 1; }");
    cl_mem whole = ints(0, 1024, 0), in = ints(0, 16, 7), out = unset_ints(0, 1000);
    cl_buffer_region part = {0, 1000 * sizeof(int)};
    cl_mem from = kept(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, NULL));
    ARG(k, 0, from);
    ARG(k, 1, in);
    ARG(k, 2, out);
    run(PICK(1008, 1000)); // <- here
    return finish(holds(out, 1000, 8));
}
