/* An OpenCL layer below clinch that plays a driver which waits inside calls that need not wait.
 * $BLOCKS_IN names the call. Releasing GL objects always finishes the queue, as on Intel's GPUs. */
#include "layer.h"
#include <stdlib.h>

/* The queue of the latest launch, for calls that have no queue of their own. */
static cl_command_queue latest;

static int blocks_in(const char *call) {
    const char *chosen = getenv("BLOCKS_IN");
    return chosen && !strcmp(chosen, call);
}

static cl_int acquire_gl(cl_command_queue queue, cl_uint length, const cl_mem *objects, WAITS) {
    return next->clEnqueueMarkerWithWaitList(queue, count, events, event);
}

static cl_int release_gl(cl_command_queue queue, cl_uint length, const cl_mem *objects, WAITS) {
    next->clFinish(queue);
    return next->clEnqueueMarkerWithWaitList(queue, count, events, event);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, WAITS) {
    latest = queue;
    return next->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, events, event);
}

/* Waits for the commands before it. */
static cl_int copy(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t size,
                   WAITS) {
    if (blocks_in("clEnqueueCopyBuffer")) next->clFinish(queue);
    return next->clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, size, count, events, event);
}

/* Waits for its own command too. */
static cl_int unmap(cl_command_queue queue, cl_mem memory, void *mapped, WAITS) {
    cl_int status = next->clEnqueueUnmapMemObject(queue, memory, mapped, count, events, event);
    if (blocks_in("clEnqueueUnmapMemObject")) next->clFinish(queue);
    return status;
}

static cl_int release_memory(cl_mem memory) {
    if (latest && blocks_in("clReleaseMemObject")) next->clFinish(latest);
    return next->clReleaseMemObject(memory);
}

static cl_int kernel_info(cl_kernel kernel, cl_kernel_info name, size_t size, void *value, size_t *size_ret) {
    if (latest && name == CL_KERNEL_FUNCTION_NAME && blocks_in("clGetKernelInfo")) next->clFinish(latest);
    return next->clGetKernelInfo(kernel, name, size, value, size_ret);
}

static void fill_table(cl_icd_dispatch *table) {
    table->clEnqueueAcquireGLObjects = acquire_gl;
    table->clEnqueueReleaseGLObjects = release_gl;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueCopyBuffer = copy;
    table->clEnqueueUnmapMemObject = unmap;
    table->clReleaseMemObject = release_memory;
    table->clGetKernelInfo = kernel_info;
}
