// expect: uninitialized-read, a warning will do
// flags: --kernels
// A kernel appends to a list, and nothing has zeroed its counter. Earlier buffers leave a large number in the driver's memory.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *list, global int *count) {\n"
              "    if (get_global_id(0) % 4 == 0) list[atomic_inc(count)] = 1; }");
    cl_mem list = unset_ints(0, 1000);
    for (int i = 0; i < 4; i++) {
        int large = 5000;
        cl_mem old = new_buffer(&rig, 0, sizeof large, NULL);
        OK(clEnqueueWriteBuffer(queue, old, CL_TRUE, 0, sizeof large, &large, 0, NULL, NULL));
        OK(clReleaseMemObject(old));
    }
    cl_mem count = PICK(unset_ints(0, 1), ints(0, 1, 0));
    ARG(k, 0, list);
    ARG(k, 1, count);
    run(1000); // <- here
    return finish(holds(count, 1, 250));
}
