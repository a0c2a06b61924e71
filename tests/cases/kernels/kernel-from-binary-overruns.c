// expect: kernel-out-of-bounds
// flags: --kernels
// The program has no source.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *out) { out[get_global_id(0)] = 1; }");
    size_t size;
    OK(clGetProgramInfo(rig.program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(rig.program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    OK(clReleaseKernel(k));
    OK(clReleaseProgram(rig.program));
    rig.program = clCreateProgramWithBinary(rig.context, 1, &rig.device, &size, &binary, NULL, NULL);
    OK(clBuildProgram(rig.program, 1, &rig.device, "", NULL, NULL));
    k = new_kernel(&rig, "k");
    cl_mem out = ints(0, 10, 0);
    ARG(k, 0, out);
    run(PICK(12, 10)); // <- here
    return finish(holds(out, 10, 1));
}
