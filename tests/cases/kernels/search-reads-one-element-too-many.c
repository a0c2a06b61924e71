// expect: kernel-out-of-bounds
// flags: --kernels
// needs: pages
// The element past the end is only compared, so no junk there would change the result.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global const int *in, global int *found, int n) {\n"
              "    int count = 0; for (int i = 0; i " PICK("<=", "<") " n; i++) count += in[i] == 42; *found = count; }");
    int count = 37;
    cl_mem in = ints(0, count, 42), found = ints(0, 1, 0);
    ARG(k, 0, in);
    ARG(k, 1, found);
    ARG(k, 2, count);
    run(1); // <- here
    return finish(holds(found, 1, count));
}
