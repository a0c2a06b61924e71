// expect: kernel-out-of-bounds
// flags: --kernels
// The first work item reads its left neighbour.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global const int *in, global int *out) {\n"
              "    int i = get_global_id(0); out[i] = max(in[i], in[" PICK("i - 1", "max(i - 1, 0)") "]); }");
    cl_mem in = ints(CL_MEM_READ_ONLY, 100, 3), out = unset_ints(CL_MEM_WRITE_ONLY, 100);
    ARG(k, 0, in);
    ARG(k, 1, out);
    run(100); // <- here
    return finish(holds(out, 100, 3));
}
