// expect: access-flags
// flags: --kernels
// The kernel adds to its output, which was made write-only.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *sum) { sum[get_global_id(0)] += 1; }");
    cl_mem sum = ints(PICK(CL_MEM_WRITE_ONLY, CL_MEM_READ_WRITE), 32, 1);
    ARG(k, 0, sum);
    run(32); // <- here
    return finish(holds(sum, 32, 2));
}
