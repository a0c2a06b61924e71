// expect: no error
// The specification limits what event and destructor callbacks may call, but not build callbacks.
#include "case.h"
#include <unistd.h>

static _Atomic(cl_command_queue) queue;

static void CL_CALLBACK built(cl_program program, void *rig) { queue = new_queue(rig, 0); }

int main(void) {
    Rig rig = rig_open();
    const char *source = KERNELS;
    cl_program program = clCreateProgramWithSource(rig.context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 1, &rig.device, "", built, &rig));
    while (!queue) usleep(1000);
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseProgram(program));
    rig_close(&rig);
}
