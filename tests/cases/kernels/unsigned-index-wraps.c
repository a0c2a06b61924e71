// expect: kernel-out-of-bounds
// flags: --kernels
// needs: pages
// An unsigned index goes below zero, and so points 16 GiB past the buffer. The program then crashes.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *out, uint back) { uint i = get_global_id(0); out[i - back] = 1; }");
    cl_uint back = PICK(1, 0);
    cl_mem out = ints(0, 64, 0);
    ARG(k, 0, out);
    ARG(k, 1, back);
    run(64); // <- here
    return finish(holds(out, 64, 1));
}
