// expect: kernel-out-of-bounds
// flags: --kernels
// Every launch has the same grid and sizes, and only the last offset is too large.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *out, int first) { out[first + get_global_id(0)] = 1; }");
    int count = PICK(12 * 16 - 3, 12 * 16);
    cl_mem out = ints(0, count, 0);
    ARG(k, 0, out);
    for (int first = 0; first < count; first += 16) {
        ARG(k, 1, first);
        run(16); // <- here
    }
    return finish(holds(out, count, 1));
}
