// expect: uninitialized-read, a warning will do
// flags: --kernels
// A kernel appends to a list, and nothing has zeroed its counter. The driver's memory holds a number that is too large.
#include "trial.h"
#include <malloc.h>

int main(void) {
    open_with("kernel void k(global int *list, global int *count) {\n"
              "    if (get_global_id(0) % 4 == 0) list[atomic_inc(count) % 1024] = 1; }");
    mallopt(M_PERTURB, ~3 & 0xff); // every byte of new memory is 3
    cl_mem list = unset_ints(0, 1000), count = PICK(unset_ints(0, 1), ints(0, 1, 0));
    ARG(k, 0, list);
    ARG(k, 1, count);
    run(1000); // <- here
    return finish(holds(count, 1, 250));
}
