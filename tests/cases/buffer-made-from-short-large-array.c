// expect: transfer-out-of-bounds
// The buffer copies from the middle of a large array, as if that were its start.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *unused) {}");
    enum { BYTES = 64 << 20, SKIPPED = 1 << 16 };
    char *bytes = calloc(BYTES, 1);
    kept(new_buffer(&rig, CL_MEM_USE_HOST_PTR, BYTES - PICK(0, SKIPPED), bytes + SKIPPED)); // <- here
    int status = finish(0);
    free(bytes);
    return status;
}
