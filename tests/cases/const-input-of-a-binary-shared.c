// expect: clean
// A program loaded from a binary has no source to read, so only the driver can say that the input is const. Intel's CPU
// runtime does not.
// driver: pocl3
#include "case.h"

enum { COUNT = 64, BYTES = COUNT * sizeof(int) };

int main(void) {
    Rig rig = rig_open();
    size_t size, items = COUNT;
    OK(clGetProgramInfo(rig.program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(rig.program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    OK(clReleaseProgram(rig.program));
    rig.program = clCreateProgramWithBinary(rig.context, 1, &rig.device, &size, &binary, NULL, NULL);
    OK(clBuildProgram(rig.program, 1, &rig.device, "", NULL, NULL));

    cl_command_queue queues[2] = {new_queue(&rig, 0), new_queue(&rig, 0)};
    int data[COUNT] = {0};
    cl_mem input = new_buffer(&rig, CL_MEM_COPY_HOST_PTR, BYTES, data), output = new_buffer(&rig, 0, BYTES, NULL);
    cl_kernel copy = new_kernel(&rig, "copy");
    ARG(copy, 0, input);
    ARG(copy, 1, output);
    OK(clEnqueueNDRangeKernel(queues[0], copy, 1, NULL, &items, NULL, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queues[1], input, CL_TRUE, 0, BYTES, data, 0, NULL, NULL));

    for (int i = 0; i < 2; i++) {
        OK(clFinish(queues[i]));
        OK(clReleaseCommandQueue(queues[i]));
    }
    free((void *)binary);
    OK(clReleaseKernel(copy));
    OK(clReleaseMemObject(input));
    OK(clReleaseMemObject(output));
    rig_close(&rig);
}
