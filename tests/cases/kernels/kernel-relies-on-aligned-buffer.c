// expect: clean
// flags: --kernels
// The buffer has an odd size, and the kernel loads vectors that need its start to be aligned.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *data) { ((global int4 *)data)[get_global_id(0)] *= 2; }");
    cl_mem data = ints(0, 65, 1);
    ARG(k, 0, data);
    run(16);
    return finish(holds(data, 64, 2));
}
