// expect: clean
// flags: --kernels
// Two launches work on whole padded buffers, of which the host sets and fetches only the start. A third copies it all.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global const int *in, global int *out, int factor) {\n"
              "    out[get_global_id(0)] = factor * in[get_global_id(0)]; }");
    cl_mem stages[] = {unset_ints(0, 128), unset_ints(0, 128), unset_ints(0, 128), unset_ints(0, 128)};
    int one = 1, factors[] = {2, 3, 1};
    OK(clEnqueueFillBuffer(queue, stages[0], &one, sizeof one, 0, 100 * sizeof(int), 0, NULL, NULL));
    for (int i = 0; i < 3; i++) {
        ARG(k, 0, stages[i]);
        ARG(k, 1, stages[i + 1]);
        ARG(k, 2, factors[i]);
        run(128);
    }
    return finish(holds(stages[3], 100, 6));
}
