// expect: kernel-out-of-bounds
// flags: --kernels
// The grid is rounded up to whole groups, and the kernel does not compare its index with the count.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *state, int n) {\n"
              "    int i = get_global_id(0);\n" PICK("", "if (i < n)") " state[i] = 0; }");
    int count = 20;
    cl_mem state = ints(0, count, 1);
    ARG(k, 0, state);
    ARG(k, 1, count);
    run(24); // <- here
    return finish(holds(state, count, 0));
}
