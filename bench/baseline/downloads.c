/* N small downloads (default 10000), each into its own place, all pending at once on an out-of-order queue.
 * A correct program. Prints the seconds that they took. */
#include "case.h"
#include <time.h>
enum { INTS = 16 };

int main(int argc, char **argv) {
    size_t count = argc > 1 ? atol(argv[1]) : 10000, bytes = INTS * sizeof(int);
    Rig rig = rig_open();
    cl_command_queue queue = new_queue(&rig, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    int *sevens = new_ints(INTS, 7), *results = new_ints(count * INTS, 0);
    cl_mem buffer = new_buffer(&rig, CL_MEM_COPY_HOST_PTR, bytes, sevens);
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, results, 0, NULL, NULL)); /* warms the driver up */
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (size_t i = 0; i < count; i++)
        OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, bytes, results + i * INTS, 0, NULL, NULL));
    OK(clFinish(queue));
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.4f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9);
    int result = all_equal(results, count * INTS, 7);
    free(sevens);
    free(results);
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(queue));
    rig_close(&rig);
    return result;
}
