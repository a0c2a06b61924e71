// expect: clean
// Two unordered kernels share an input that their parameter does not call const. The host reads its array meanwhile.
#include "scene.h"

int main(void) {
    Rig rig = rig_open_with("kernel void twice(global int *in, global int *out) {\n"
                            "    size_t i = get_global_id(0); if (i < 64) out[i] = 2 * in[i]; }");
    size_t count = 64, bytes = count * sizeof(int);
    int *source = new_ints(count, 4), result[64], status = 0;
    cl_mem input = new_buffer(&rig, CL_MEM_USE_HOST_PTR, bytes, source), outputs[2];
    cl_command_queue queues[2];
    cl_kernel twice = new_kernel(&rig, "twice");
    for (int i = 0; i < 2; i++) {
        queues[i] = new_queue(&rig, 0);
        outputs[i] = new_buffer(&rig, 0, bytes, NULL);
        ARG(twice, 0, input);
        ARG(twice, 1, outputs[i]);
        OK(clEnqueueNDRangeKernel(queues[i], twice, 1, NULL, &count, NULL, 0, NULL, NULL));
    }
    status |= all_equal(source, count, 4);
    for (int i = 0; i < 2; i++) {
        OK(clEnqueueReadBuffer(queues[i], outputs[i], CL_TRUE, 0, bytes, result, 0, NULL, NULL));
        status |= all_equal(result, count, 8);
        OK(clReleaseMemObject(outputs[i]));
        OK(clReleaseCommandQueue(queues[i]));
    }
    char options[64];
    OK(clGetProgramBuildInfo(rig.program, rig.device, CL_PROGRAM_BUILD_OPTIONS, sizeof options, options, NULL));
    OK(clReleaseKernel(twice));
    OK(clReleaseMemObject(input));
    rig_close(&rig);
    free(source);
    return strstr(options, "arg-info") ? WRONG : status;
}
