// expect: host-freed-in-flight, a warning will do
// driver: intel, pocl7
// A kernel finds its pointer in memory, and changes what a pending copy has just filled.
#include "extensions.h"
#include <unistd.h>

int main(void) {
    Scene s = scene_open(1 << 16, 0);
    Rig rig = s.rig;
    const char *source = "kernel void bump(global const ulong *table) { ((global int *)table[0])[get_global_id(0)]++; }";
    rig.program = clCreateProgramWithSource(rig.context, 1, &source, NULL, NULL);
    OK(clBuildProgram(rig.program, 0, NULL, "", NULL, NULL));
    cl_kernel bump = new_kernel(&rig, "bump");
    int *data = HOST_USM(s.bytes), **table = (int **)HOST_USM(sizeof data), *threes = new_ints(s.count, 3);
    table[0] = data;
    POINT(bump, 0, table);
    OK(clSetKernelExecInfo(bump, CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL, sizeof(cl_bool), &(cl_bool){1}));
    COPY(s.queue, CL_FALSE, data, threes, s.bytes);
    OK(clEnqueueNDRangeKernel(s.queue, bump, 1, NULL, &s.count, NULL, 0, NULL, NULL));
    OK(clFinish(s.queue));
    int status = all_equal(data, s.count, 4);

    OK(clEnqueueNDRangeKernel(s.queue, bump, 1, NULL, &s.count, NULL, 0, NULL, NULL));
    OK(clFlush(s.queue));
    WHEN_FIXED(OK(clFinish(s.queue)));
    WHEN_BUGGY(usleep(300000));
    FREE_USM(data); // <- here
    OK(clFinish(s.queue));
    FREE_USM(table);
    free(threes);
    OK(clReleaseKernel(bump));
    OK(clReleaseProgram(rig.program));
    scene_close(&s);
    return status;
}
