/* A queue, a buffer of ints and the `add` kernel on it: what most cases need. */
#pragma once
#include "case.h"

typedef struct {
    Rig rig;
    cl_command_queue queue;
    cl_mem buffer;
    cl_kernel add;
    size_t count, bytes;
} Scene;

/* The buffer is made with `flags` and `host`, and the kernel adds 1 to it. */
static inline Scene scene_over(size_t count, cl_mem_flags flags, void *host) {
    Scene s = {rig_open(), NULL, NULL, NULL, count, count * sizeof(int)};
    int one = 1;
    s.queue = new_queue(&s.rig, 0);
    s.buffer = new_buffer(&s.rig, flags, s.bytes, host);
    s.add = new_kernel(&s.rig, "add");
    ARG(s.add, 0, s.buffer);
    ARG(s.add, 1, one);
    return s;
}

/* Every element of the buffer is `value`. */
static inline Scene scene_open(size_t count, int value) {
    int *first = new_ints(count, value);
    Scene s = scene_over(count, CL_MEM_COPY_HOST_PTR, first);
    free(first);
    return s;
}

static inline void scene_close(Scene *s) {
    OK(clFinish(s->queue));
    OK(clReleaseKernel(s->add));
    if (s->buffer) OK(clReleaseMemObject(s->buffer));
    OK(clReleaseCommandQueue(s->queue));
    rig_close(&s->rig);
}

static inline void launch(Scene *s, cl_command_queue queue, cl_event *after, cl_event *done) {
    OK(clEnqueueNDRangeKernel(queue, s->add, 1, NULL, &s->count, NULL, after != NULL, after, done));
}

static inline void upload(Scene *s, cl_bool blocking, const void *from, cl_event *done) {
    OK(clEnqueueWriteBuffer(s->queue, s->buffer, blocking, 0, s->bytes, from, 0, NULL, done));
}

static inline void download(Scene *s, cl_bool blocking, void *to, cl_event *done) {
    OK(clEnqueueReadBuffer(s->queue, s->buffer, blocking, 0, s->bytes, to, 0, NULL, done));
}

static inline int *map(Scene *s, cl_mem buffer, cl_bool blocking, cl_map_flags flags) {
    cl_int err;
    void *mapped = clEnqueueMapBuffer(s->queue, buffer, blocking, flags, 0, s->bytes, 0, NULL, NULL, &err);
    OK(err);
    return (int *)mapped;
}

static inline void unmap(Scene *s, cl_mem buffer, void *mapped) {
    OK(clEnqueueUnmapMemObject(s->queue, buffer, mapped, 0, NULL, NULL));
}

/* 0 if every element of the buffer is `value`, else WRONG. */
static inline int buffer_holds(Scene *s, int value) {
    int *copy = new_ints(s->count, ~value);
    download(s, CL_TRUE, copy, NULL);
    int status = all_equal(copy, s->count, value);
    free(copy);
    return status;
}

static inline cl_event new_gate(Rig *rig) {
    cl_int err;
    cl_event gate = clCreateUserEvent(rig->context, &err);
    OK(err);
    return gate;
}

static inline cl_int status_of(cl_event event) {
    cl_int status;
    OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

/* Shared virtual memory of the scene's size. Exits with SKIP if the device has none of this kind. */
static inline int *new_svm(Scene *s, cl_svm_mem_flags flags) {
    cl_device_svm_capabilities has = 0;
    clGetDeviceInfo(s->rig.device, CL_DEVICE_SVM_CAPABILITIES, sizeof has, &has, NULL);
    if (!(has & (flags ? CL_DEVICE_SVM_FINE_GRAIN_BUFFER : CL_DEVICE_SVM_COARSE_GRAIN_BUFFER))) exit(SKIP);
    return (int *)clSVMAlloc(s->rig.context, CL_MEM_READ_WRITE | flags, s->bytes, 0);
}

/* Many more instructions than the checker steps through. */
static inline void long_host_work(void) {
    for (volatile int i = 0; i < 200000; i++) {}
}

#ifdef FIXED
#define WHEN_FIXED(statement) statement
#define WHEN_BUGGY(statement)
#else
#define WHEN_FIXED(statement)
#define WHEN_BUGGY(statement) statement
#endif
