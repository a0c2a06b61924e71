/* A context, a queue and the kernel `k` of a case's own source: what the cases about kernels' memory need. */
#pragma once
#include "scene.h"

static Rig rig;
static cl_command_queue queue;
static cl_kernel k;
static cl_mem made[8];
static int made_count;

static inline void open_with(const char *source) {
    rig = rig_open_with(source);
    queue = new_queue(&rig, 0);
    k = new_kernel(&rig, "k");
}

/* Has `finish` release a memory object. */
static inline cl_mem kept(cl_mem object) { return made[made_count++] = object; }

/* A buffer of ints that nothing has set. */
static inline cl_mem unset_ints(cl_mem_flags flags, size_t count) {
    return kept(new_buffer(&rig, flags, count * sizeof(int), NULL));
}

/* A buffer of ints that are all `value`. */
static inline cl_mem ints(cl_mem_flags flags, size_t count, int value) {
    int *first = new_ints(count, value);
    cl_mem buffer = kept(new_buffer(&rig, flags | CL_MEM_COPY_HOST_PTR, count * sizeof(int), first));
    free(first);
    return buffer;
}

static inline void run_on(cl_command_queue on, cl_kernel kernel, size_t items) {
    OK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

static inline void run(size_t items) { run_on(queue, k, items); }

/* 0 if the first `count` ints of a buffer are `value`, else WRONG. */
static inline int holds(cl_mem buffer, size_t count, int value) {
    int *copy = new_ints(count, ~value);
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, count * sizeof(int), copy, 0, NULL, NULL));
    int status = all_equal(copy, count, value);
    free(copy);
    return status;
}

/* Releases everything, and gives `status` back. */
static inline int finish(int status) {
    OK(clFinish(queue));
    OK(clReleaseKernel(k));
    while (made_count) OK(clReleaseMemObject(made[--made_count]));
    OK(clReleaseCommandQueue(queue));
    rig_close(&rig);
    return status;
}

#ifdef FIXED
#define PICK(buggy, fixed) fixed
#else
#define PICK(buggy, fixed) buggy
#endif
