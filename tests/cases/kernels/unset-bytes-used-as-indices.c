// expect: uninitialized-read, a warning will do
// flags: --kernels
// The table of indices is never filled.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global const int *from, global const int *in, global int *out) {\n"
              "    out[get_global_id(0)] = in[from[get_global_id(0)]]; }");
    cl_mem from = PICK(unset_ints(0, 1 << 20), ints(0, 1 << 20, 0)), in = ints(0, 16, 7), out = unset_ints(0, 16);
    ARG(k, 0, from);
    ARG(k, 1, in);
    ARG(k, 2, out);
    run(16); // <- here
    return finish(holds(out, 16, 7));
}
