// expect: clean
// flags: --kernels
// Work items append to a list in any order. A kernel copies all of it, and the host fetches all of that.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *list, global int *count, global int *copy) {\n"
              "    int i = get_global_id(0);\n"
              "    if (copy) copy[i] = list[i]; else if (i % 3 == 0) list[atomic_inc(count)] = i; }");
    enum { N = 3 << 16 };
    cl_mem list = unset_ints(0, N), count = ints(0, 1, 0), copy = unset_ints(0, N), none = NULL;
    ARG(k, 0, list);
    ARG(k, 1, count);
    ARG(k, 2, none);
    run(N);
    ARG(k, 2, copy);
    run(N);
    holds(copy, N, 0);
    return finish(holds(count, 1, N / 3));
}
