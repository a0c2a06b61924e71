// expect: clean
// flags: --kernels
// The bytes are set through a mapping, a rectangle and a sub-buffer.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global int *data) { data[get_global_id(0)] += 1; }");
    cl_mem data = unset_ints(CL_MEM_ALLOC_HOST_PTR, 3 * 1024);
    int *mapped = clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_WRITE, 0, 4096, 0, NULL, NULL, NULL), zeros[1024] = {0};
    memset(mapped, 0, 4096);
    OK(clEnqueueUnmapMemObject(queue, data, mapped, 0, NULL, NULL));
    for (size_t column = 0; column < 2; column++) {
        size_t at[] = {128 * column, 16, 0}, from[] = {0, 0, 0}, size[] = {128, 16, 1};
        OK(clEnqueueWriteBufferRect(queue, data, CL_TRUE, at, from, size, 256, 0, 0, 0, zeros, 0, NULL, NULL));
    }
    cl_buffer_region last = {8192, 4096};
    cl_mem part = kept(clCreateSubBuffer(data, 0, CL_BUFFER_CREATE_TYPE_REGION, &last, NULL));
    OK(clEnqueueWriteBuffer(queue, part, CL_TRUE, 0, 4096, zeros, 0, NULL, NULL));
    ARG(k, 0, data);
    run(3 * 1024);
    return finish(holds(data, 3 * 1024, 1));
}
