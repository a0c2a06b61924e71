// expect: clean
// flags: --kernels
// unchecked: global variables
// The kernel takes its indices from a variable of its program, which a repeated launch would run on.
#include "trial.h"

int main(void) {
    open_with("kernel void k() {}");
    const char *source = "global int next; kernel void k(global int *out) { out[atomic_inc(&next)] = 7; }";
    OK(clReleaseKernel(k));
    OK(clReleaseProgram(rig.program));
    rig.program = clCreateProgramWithSource(rig.context, 1, &source, NULL, NULL);
    /* Drivers differ in the version of the language that has such variables. */
    if (clBuildProgram(rig.program, 0, NULL, "-cl-std=CL3.0", NULL, NULL) != CL_SUCCESS)
        OK(clBuildProgram(rig.program, 0, NULL, "-cl-std=CL2.0", NULL, NULL));
    k = new_kernel(&rig, "k");
    cl_mem out = ints(0, 10, 0);
    ARG(k, 0, out);
    run(10);
    return finish(holds(out, 10, 7));
}
