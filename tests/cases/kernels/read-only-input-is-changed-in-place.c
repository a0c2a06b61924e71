// expect: access-flags
// flags: --kernels
// The kernel changes its input, which was made read-only.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *data) { data[get_global_id(0)] += 1; }");
    cl_mem data = ints(PICK(CL_MEM_READ_ONLY, CL_MEM_READ_WRITE), 32, 1);
    ARG(k, 0, data);
    run(32); // <- here
    return finish(holds(data, 32, 2));
}
