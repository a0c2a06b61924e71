// expect: clean
// flags: --kernels
// unchecked: waits for a user event
// The input is uploaded only after the launch is enqueued, and before its gate opens.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *data) { data[get_global_id(0)] += 1; }");
    cl_mem data = unset_ints(0, 16);
    cl_event gate = new_gate(&rig);
    cl_command_queue other = new_queue(&rig, 0);
    size_t items = 16;
    int zeros[16] = {0};
    ARG(k, 0, data);
    OK(clEnqueueNDRangeKernel(queue, k, 1, NULL, &items, NULL, 1, &gate, NULL));
    OK(clEnqueueWriteBuffer(other, data, CL_TRUE, 0, sizeof zeros, zeros, 0, NULL, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    int status = holds(data, 16, 1);
    OK(clReleaseEvent(gate));
    OK(clReleaseCommandQueue(other));
    return finish(status);
}
