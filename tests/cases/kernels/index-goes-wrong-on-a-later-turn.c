// expect: kernel-out-of-bounds
// flags: --kernels
// Every launch has the same arguments, and from the second on its data holds an index that is too large.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *next, global int *out) { out[*next] = 1; *next = " PICK("15", "14") "; }");
    cl_mem next = ints(0, 1, 0), out = ints(0, 15, 1);
    ARG(k, 0, next);
    ARG(k, 1, out);
    for (int turn = 0; turn < 2; turn++) run(1); // <- here
    return finish(holds(out, 15, 1));
}
