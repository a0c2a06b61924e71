// expect: kernel-out-of-bounds
// flags: --kernels
// The variable that lists the drivers changes once they are loaded, as it does under NVIDIA's loader.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *out) { out[get_global_id(0)] = 7; }");
    setenv("OCL_ICD_VENDORS", "/dev/null", 1);
    unsetenv("OCL_ICD_FILENAMES");
    cl_mem out = ints(0, 16, 0);
    ARG(k, 0, out);
    run(PICK(32, 16)); // <- here
    return finish(holds(out, 16, 7));
}
