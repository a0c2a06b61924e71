// expect: transfer-out-of-bounds
// The size is that of the buffer, and the source is a small local array.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *unused) {}");
    int table[16] = {0};
    cl_mem target = unset_ints(0, 256);
    OK(clEnqueueWriteBuffer(queue, target, CL_TRUE, 0, PICK(1024, sizeof table), table, 0, NULL, NULL)); // <- here
    return finish(0);
}
