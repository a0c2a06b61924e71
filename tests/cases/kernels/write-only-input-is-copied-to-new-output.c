// expect: access-flags
// flags: --kernels
// The input was made write-only, and the kernel only moves it into a buffer that is unset. Its program is released early.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global const int *in, global int *out) { out[get_global_id(0)] = in[get_global_id(0)]; }");
    OK(clReleaseProgram(rig.program));
    rig.program = clCreateProgramWithSource(rig.context, 1, &(const char *){" "}, NULL, NULL);
    cl_mem in = ints(PICK(CL_MEM_WRITE_ONLY, CL_MEM_READ_ONLY), 32, 1), out = unset_ints(0, 32);
    ARG(k, 0, in);
    ARG(k, 1, out);
    run(32); // <- here
    return finish(holds(out, 32, 1));
}
