// expect: clean
// layer: nvidia.c
// A kernel with no parameters is built in every way. The option that the checker adds must not make that fail.
#include "case.h"
#include <stdatomic.h>

static const char *source = "kernel void idle() {}";
static atomic_int calls;

static void built(cl_program program, void *data) { calls++; }

int main(void) {
    Rig rig = rig_open_with(source);
    cl_int err;
    cl_program programs[3];
    for (int i = 0; i < 2; i++) programs[i] = clCreateProgramWithSource(rig.context, 1, &source, NULL, NULL);
    OK(clBuildProgram(programs[0], 0, NULL, "", built, NULL));
    while (calls == 0) {}
    OK(clCompileProgram(programs[1], 0, NULL, "", 0, NULL, NULL, NULL, NULL));
    programs[2] = clLinkProgram(rig.context, 0, NULL, "", 1, &programs[1], NULL, NULL, &err);
    OK(err);
    OK(clReleaseKernel(new_kernel(&rig, "idle")));
    for (int i = 0; i < 3; i++) OK(clReleaseProgram(programs[i]));
    rig_close(&rig);
    return calls == 1 ? 0 : WRONG;
}
