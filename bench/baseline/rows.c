/* The plain C side of each benchmark row, built on raw.c.
 * A row does `count` operations and gives the seconds that they took, or a negative number if its result is wrong.
 * `round` differs from call to call, so that no result can be left over from the last. */
#define main raw_main
#include "raw.c"
#undef main
#include <pthread.h>

enum { LARGE = 256 << 20, LARGE_INTS = LARGE / sizeof(int), EDIT_INTS = LARGE_INTS / 100, USED_BUFFERS = 10 };

static cl_kernel set;
static cl_mem large;
static int *pageable;
static char *host_frames[2][2 * DEPTH];

void c_open(cl_device_id device) {
    cl_int err;
    const char *source = KERNELS;
    rig.device = device;
    rig.context = clCreateContext(NULL, 1, &device, NULL, NULL, &err);
    OK(err);
    rig.program = clCreateProgramWithSource(rig.context, 1, &source, NULL, &err);
    OK(err);
    OK(clBuildProgram(rig.program, 1, &device, "", NULL, NULL));
    queue = new_queue(&rig, 0), up = new_queue(&rig, 0), down = new_queue(&rig, 0);
    add = new_kernel(&rig, "add"), set = new_kernel(&rig, "set");
    tiny = new_buffer(&rig, CL_MEM_READ_WRITE, WARP * sizeof(int), NULL);
}

const char *c_kernels(void) { return KERNELS; }

static double checked(double start, double end, int wrong) { return wrong ? -1 : end - start; }

static void set_warp(cl_command_queue on, cl_kernel setter, cl_mem buffer, int value) {
    ARG(setter, 0, buffer);
    ARG(setter, 1, value);
    OK(clEnqueueNDRangeKernel(on, setter, 1, NULL, &WARP, NULL, 0, NULL, NULL));
}

static int warp_differs(cl_mem buffer, int value) {
    int result[32];
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof result, result, 0, NULL, NULL));
    return all_equal(result, WARP, value);
}

/* Launch i adds i to buffer i of `used`, in turn. */
static void add_in_turn(cl_command_queue on, cl_kernel adder, const cl_mem *buffers, int used, int count) {
    for (int i = 0; i < count; i++) set_warp(on, adder, buffers[i % used], i);
    OK(clFinish(on));
}

static int sum_for_first(int used, int count) {
    int sum = 0;
    for (int i = 0; i < count; i += used) sum += i;
    return sum;
}

static double chain(const cl_mem *buffers, int used, int count, int round) {
    set_warp(queue, set, buffers[0], round);
    OK(clFinish(queue));
    double start = now();
    add_in_turn(queue, add, buffers, used, count);
    double end = now();
    return checked(start, end, warp_differs(buffers[0], round + sum_for_first(used, count)));
}

double c_launch(int count, int round) { return chain(&tiny, 1, count, round); }

/* Like `c_launch`, with a local size, which spares some drivers the work of choosing one. */
double c_launch_stated(int count, int round) {
    set_warp(queue, set, tiny, round);
    OK(clFinish(queue));
    double start = now();
    for (int i = 0; i < count; i++) {
        ARG(add, 0, tiny);
        ARG(add, 1, i);
        OK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &WARP, &WARP, 0, NULL, NULL));
    }
    OK(clFinish(queue));
    double end = now();
    return checked(start, end, warp_differs(tiny, round + sum_for_first(1, count)));
}

static cl_mem *live;
static int live_count;

void c_keep_buffers(int count) {
    while (live_count > count) OK(clReleaseMemObject(live[--live_count]));
    live = realloc(live, (count + 1) * sizeof *live);
    for (; live_count < count; live_count++) {
        live[live_count] = new_buffer(&rig, CL_MEM_READ_WRITE, WARP * sizeof(int), NULL);
        set_warp(queue, set, live[live_count], 0);
    }
    OK(clFinish(queue));
}

double c_launch_among_buffers(int count, int round) { return chain(live, USED_BUFFERS, count, round); }

typedef struct {
    cl_command_queue queue;
    cl_kernel add;
    cl_mem buffer;
    int count;
} Submitter;

static void *submit(void *argument) {
    Submitter *job = argument;
    add_in_turn(job->queue, job->add, &job->buffer, 1, job->count);
    return NULL;
}

double c_launch_on_threads(int threads, int count, int round) {
    static Submitter jobs[8];
    pthread_t running[8];
    for (Submitter *job = jobs; job < jobs + threads; job++) {
        if (!job->queue)
            *job = (Submitter){new_queue(&rig, 0), new_kernel(&rig, "add"),
                               new_buffer(&rig, CL_MEM_READ_WRITE, WARP * sizeof(int), NULL)};
        job->count = count / threads;
        set_warp(job->queue, set, job->buffer, round);
        OK(clFinish(job->queue));
    }
    double start = now();
    for (int t = 0; t < threads; t++) pthread_create(&running[t], NULL, submit, &jobs[t]);
    for (int t = 0; t < threads; t++) pthread_join(running[t], NULL);
    double end = now();
    int wrong = 0;
    for (int t = 0; t < threads; t++) wrong |= warp_differs(jobs[t].buffer, round + sum_for_first(1, count / threads));
    return checked(start, end, wrong);
}

double c_round_trip(int count, int round) {
    int amount = 1;
    set_warp(queue, set, tiny, round);
    ARG(add, 0, tiny);
    ARG(add, 1, amount);
    OK(clFinish(queue));
    double start = now();
    round_trip_finish(count);
    double end = now();
    return checked(start, end, warp_differs(tiny, round + count));
}

/* Each trip writes ordinary memory, adds 1 to every element, and reads it back. Only the read blocks. */
double c_trip(size_t ints, int count, int round) {
    static cl_mem buffer;
    static int *data;
    static size_t held;
    size_t bytes = ints * sizeof(int);
    if (held != ints) {
        if (buffer) OK(clReleaseMemObject(buffer));
        free(data);
        buffer = new_buffer(&rig, CL_MEM_READ_WRITE, bytes, NULL), data = malloc(bytes), held = ints;
    }
    for (size_t i = 0; i < ints; i++) data[i] = round;
    int amount = 1;
    ARG(add, 0, buffer);
    ARG(add, 1, amount);
    double start = now();
    for (int i = 0; i < count; i++) {
        OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, bytes, data, 0, NULL, NULL));
        OK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &ints, NULL, 0, NULL, NULL));
        OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL));
    }
    double end = now();
    return checked(start, end, all_equal(data, ints, round + count));
}

double c_temporary(int count, int round) {
    cl_mem scratch = NULL;
    double start = now();
    for (int i = 0; i < count; i++) {
        if (scratch) OK(clReleaseMemObject(scratch));
        scratch = new_buffer(&rig, CL_MEM_READ_WRITE, 4 << 20, NULL);
        set_warp(queue, set, scratch, round + i);
    }
    OK(clFinish(queue));
    double end = now();
    int wrong = warp_differs(scratch, round + count - 1);
    OK(clReleaseMemObject(scratch));
    return checked(start, end, wrong);
}

static void fill_large(int on_host, int on_device) {
    if (!large) large = new_buffer(&rig, CL_MEM_READ_WRITE, LARGE, NULL), pageable = malloc(LARGE);
    for (size_t i = 0; i < LARGE_INTS; i++) pageable[i] = on_host;
    OK(clEnqueueFillBuffer(queue, large, &on_device, sizeof on_device, 0, LARGE, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void read_large(void) { OK(clEnqueueReadBuffer(queue, large, CL_TRUE, 0, LARGE, pageable, 0, NULL, NULL)); }

double c_upload(int count, int round) {
    fill_large(round, -1);
    double start = now();
    while (count--) OK(clEnqueueWriteBuffer(queue, large, CL_TRUE, 0, LARGE, pageable, 0, NULL, NULL));
    OK(clFinish(queue));
    double end = now();
    read_large();
    return checked(start, end, all_equal(pageable, LARGE_INTS, round));
}

double c_download(int count, int round) {
    fill_large(-1, round);
    double start = now();
    while (count--) read_large();
    double end = now();
    return checked(start, end, all_equal(pageable, LARGE_INTS, round));
}

/* Step i edits run i, and the kernel copies the first elements out. */
double c_mirror(int count, int round) {
    cl_kernel copy = new_kernel(&rig, "copy");
    fill_large(0, -1);
    ARG(copy, 0, large);
    ARG(copy, 1, tiny);
    double start = now();
    for (int step = 0; step < count; step++) {
        for (size_t i = 0; i < EDIT_INTS; i++) pageable[step * EDIT_INTS + i] = round;
        OK(clEnqueueWriteBuffer(queue, large, CL_TRUE, 0, LARGE, pageable, 0, NULL, NULL));
        OK(clEnqueueNDRangeKernel(queue, copy, 1, NULL, &WARP, NULL, 0, NULL, NULL));
        OK(clFinish(queue));
    }
    double end = now();
    OK(clReleaseKernel(copy));
    read_large();
    return checked(start, end, warp_differs(tiny, round) || all_equal(pageable, count * EDIT_INTS, round));
}

static double run_frames(int pinned, int count, int round) {
    char **host = host_frames[pinned];
    for (int slot = 0; slot < DEPTH; slot++) {
        if (!frames[slot]) frames[slot] = new_buffer(&rig, CL_MEM_READ_WRITE, FRAME, NULL);
        if (!host[slot]) host[slot] = host_frame(pinned), host[DEPTH + slot] = host_frame(pinned);
        source[slot] = host[slot], target[slot] = host[DEPTH + slot];
    }
    ARG(add, 1, round);
    double start = now();
    (pinned ? frames_overlapped : frames_blocking)(count);
    double end = now();
    int wrong = 0;
    for (int slot = 0; slot < (pinned ? DEPTH : 1); slot++)
        for (size_t i = 0; i < FRAME / sizeof(int); i++)
            wrong |= ((unsigned *)target[slot])[i] != ((unsigned *)source[slot])[i] + round;
    return checked(start, end, wrong);
}

double c_frames_pinned(int count, int round) { return run_frames(1, count, round); }

double c_frames_pageable(int count, int round) { return run_frames(0, count, round); }
