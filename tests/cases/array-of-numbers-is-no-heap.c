// expect: clean
// Chunks are uploaded from a mapped array in which some pairs of numbers look like the header of a heap block.
#include "trial.h"
#include <sys/mman.h>

int main(void) {
    open_with("kernel void k(global int *unused) {}");
    enum { COUNT = 1 << 17, CHUNK = 6000 };
    long *evens = mmap(NULL, COUNT * sizeof(long), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < COUNT; i++) evens[i] = 2 * i;
    cl_mem chunk = unset_ints(0, 2 * CHUNK);
    for (int first = 2100; first + CHUNK < COUNT; first += CHUNK)
        OK(clEnqueueWriteBuffer(queue, chunk, CL_TRUE, 0, CHUNK * sizeof(long), evens + first, 0, NULL, NULL));
    return finish(0);
}
