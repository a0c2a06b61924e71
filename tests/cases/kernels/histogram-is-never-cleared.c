// expect: uninitialized-read, a warning will do
// flags: --kernels
// The bins are counted up from whatever the new buffer holds.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *bins) { atomic_inc(&bins[get_global_id(0) % 8]); }");
    cl_mem bins = PICK(unset_ints(0, 8), ints(0, 8, 0));
    ARG(k, 0, bins);
    run(800); // <- here
    return finish(holds(bins, 8, 100));
}
