// expect: uninitialized-read, a warning will do
// flags: --kernels
// One launch sets the even elements, and the next adds up the odd ones.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *data, global int *sum, int from) {\n"
              "    if (from < 0) data[2 * get_global_id(0)] = 1; else atomic_add(sum, data[2 * get_global_id(0) + from]); }");
    cl_mem data = unset_ints(0, 128), sum = ints(0, 1, 0);
    int setting = -1, from = PICK(1, 0);
    ARG(k, 0, data);
    ARG(k, 1, sum);
    ARG(k, 2, setting);
    run(64);
    ARG(k, 2, from);
    run(64); // <- here
    return finish(holds(sum, 1, 64));
}
