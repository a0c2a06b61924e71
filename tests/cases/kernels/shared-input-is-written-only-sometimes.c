// expect: device-race
// flags: --kernels
// Two queues give one buffer to a kernel that may write it. That is a race only if it does.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *shared, global int *out, int clears) {\n"
              "    int i = get_global_id(0); out[i] = shared[i]; if (clears) shared[i] = 0; }");
    cl_mem shared = ints(0, 64, 1), outs[] = {unset_ints(0, 64), unset_ints(0, 64)};
    cl_command_queue queues[] = {new_queue(&rig, 0), queue};
    for (int i = 0; i < 2; i++) {
        int clears = PICK(i, 0);
        ARG(k, 0, shared);
        ARG(k, 1, outs[i]);
        ARG(k, 2, clears);
        run_on(queues[i], k, 64); // <- here
    }
    OK(clFinish(queues[0]));
    OK(clReleaseCommandQueue(queues[0]));
    return finish(holds(outs[0], 64, 1));
}
