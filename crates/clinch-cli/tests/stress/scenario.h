/* A program of several scenarios: `PROGRAM NAME` runs one, `PROGRAM` runs all, and `PROGRAM --list` names them. */
#pragma once
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include "case.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

enum { COUNT = 1024, BYTES = COUNT * sizeof(int) };
#define OUT_OF_ORDER CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE

#define EXPECT(condition) expect_((condition), #condition, __FILE__, __LINE__)
static inline void expect_(int holds, const char *condition, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    exit(WRONG);
}

/* Made anew for each scenario. */
static Rig rig;
static cl_command_queue queue;
static cl_kernel add;
static cl_int err;

static inline cl_mem filled(int value) {
    int *data = new_ints(COUNT, value);
    cl_mem buffer = new_buffer(&rig, CL_MEM_COPY_HOST_PTR, BYTES, data);
    free(data);
    return buffer;
}

/* Enqueues `buffer += amount`, after `wait` if there is one. */
static inline void add_to(cl_command_queue on, cl_mem buffer, int amount, cl_event wait, cl_event *done) {
    size_t items = COUNT;
    ARG(add, 0, buffer);
    ARG(add, 1, amount);
    OK(clEnqueueNDRangeKernel(on, add, 1, NULL, &items, NULL, wait != NULL, wait ? &wait : NULL, done));
}

static inline int holds(cl_command_queue on, cl_mem buffer, int value) {
    int data[COUNT];
    OK(clEnqueueReadBuffer(on, buffer, CL_TRUE, 0, BYTES, data, 0, NULL, NULL));
    return !all_equal(data, COUNT, value);
}

static inline int *map(cl_mem buffer, cl_bool blocking, cl_map_flags flags) {
    int *mapped = clEnqueueMapBuffer(queue, buffer, blocking, flags, 0, BYTES, 0, NULL, NULL, &err);
    OK(err);
    return mapped;
}

static inline void unmap(cl_mem memory, void *mapped) {
    OK(clEnqueueUnmapMemObject(queue, memory, mapped, 0, NULL, NULL));
}

static inline cl_event user_event(void) {
    cl_event event = clCreateUserEvent(rig.context, &err);
    OK(err);
    return event;
}

static inline cl_int status_of(cl_event event) {
    cl_int status;
    OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

static inline cl_bitfield device_bits(cl_device_info name) {
    cl_bitfield bits = 0;
    clGetDeviceInfo(rig.device, name, sizeof bits, &bits, NULL);
    return bits;
}

typedef struct {
    const char *name;
    void (*run)(void);
} Scenario;

#define S(function) {#function, function}
#define SCENARIOS(...) \
    int main(int argc, char **argv) { \
        Scenario all[] = {__VA_ARGS__, {0}}; \
        return run_scenarios(all, argc > 1 ? argv[1] : NULL); \
    }

static inline int run_scenarios(const Scenario *all, const char *wanted) {
    if (wanted && !strcmp(wanted, "--list")) {
        for (; all->name; all++) puts(all->name);
        return 0;
    }
    int status = BROKEN;
    rig = rig_open();
    for (; all->name; all++) {
        if (wanted && strcmp(wanted, all->name)) continue;
        queue = new_queue(&rig, 0);
        add = new_kernel(&rig, "add");
        all->run();
        OK(clFinish(queue));
        OK(clReleaseKernel(add));
        OK(clReleaseCommandQueue(queue));
        status = 0;
    }
    rig_close(&rig);
    return status;
}
