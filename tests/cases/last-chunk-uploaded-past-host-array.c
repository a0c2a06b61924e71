// expect: transfer-out-of-bounds
// Every chunk is uploaded at full size, though the last is shorter.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *unused) {}");
    enum { CHUNK = 256, CHUNKS = 40 };
    int *values = new_ints(CHUNK * CHUNKS - PICK(100, 0), 1);
    cl_mem chunk = unset_ints(0, CHUNK);
    for (int i = 0; i < CHUNKS; i++)
        OK(clEnqueueWriteBuffer(queue, chunk, CL_TRUE, 0, CHUNK * sizeof(int), values + i * CHUNK, 0, NULL, NULL)); // <- here
    free(values);
    return finish(0);
}
