// expect: api-error, a warning will do
// The launch fails and the program exits, so that it releases nothing. Only the failure is reported, with its values.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *out) { out[get_global_id(0)] = 1; }");
    size_t items = 100, group = PICK(16, 10);
    cl_mem out = unset_ints(0, items);
    ARG(k, 0, out);
    OK(clEnqueueNDRangeKernel(queue, k, 1, NULL, &items, &group, 0, NULL, NULL)); // <- here
    return finish(holds(out, items, 1));
}
