// expect: uninitialized-read, a warning will do
// flags: --kernels
// Only a quarter of the input is uploaded. The result passes through a copy before the host sees it.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global const int *in, global int *out) { out[get_global_id(0)] = 2 * in[get_global_id(0)]; }");
    int *values = new_ints(256, 4);
    cl_mem in = unset_ints(0, 256), out = unset_ints(0, 256), moved = unset_ints(0, 256);
    OK(clEnqueueWriteBuffer(queue, in, CL_TRUE, 0, PICK(256, 256 * sizeof(int)), values, 0, NULL, NULL));
    free(values);
    ARG(k, 0, in);
    ARG(k, 1, out);
    run(256); // <- here
    OK(clEnqueueCopyBuffer(queue, out, moved, 0, 0, 256 * sizeof(int), 0, NULL, NULL));
    return finish(holds(moved, 256, 8));
}
