/* Programs to trace, chosen by the first argument. Tests find a line by the comment at its end. */
#include "case.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 1 << 18, BYTES = N * sizeof(int), TURNS = 12 };
static Rig rig;
static cl_command_queue queue;
static cl_kernel add;
static cl_mem data;
static cl_int err;

static void launch(cl_command_queue on, size_t size, cl_uint waits, const cl_event *list, cl_event *done) {
    OK(clEnqueueNDRangeKernel(on, add, 1, NULL, &size, NULL, waits, list, done)); // launch
}

static int *pinned(void) {
    cl_mem buffer = new_buffer(&rig, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
    return clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, &err);
}

static void *open_gate(void *gate) {
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

/* Three queues in a chain that starts at a gate, which another thread opens. */
static void chain(void) {
    cl_command_queue up = new_queue(&rig, 0), down = new_queue(&rig, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event gate = clCreateUserEvent(rig.context, &err), written, computed, read;
    int *in = new_ints(N, 4), *out = new_ints(N, 0);
    OK(clEnqueueWriteBuffer(up, data, CL_FALSE, 0, BYTES, in, 1, &gate, &written)); // chain's upload
    OK(clFlush(up));
    launch(queue, N, 1, &written, &computed);
    OK(clFlush(queue));
    OK(clEnqueueReadBuffer(down, data, CL_FALSE, 0, BYTES, out, 1, &computed, &read));
    pthread_t thread;
    pthread_create(&thread, NULL, open_gate, gate);
    OK(clWaitForEvents(1, &read));
    pthread_join(thread, NULL);
    printf("%d\n", out[N - 1]);
}

static void every_kind(void) {
    size_t zero[3] = {0}, box[3] = {8, 4, 1};
    int *host = new_ints(N, 1), colour[4] = {0};
    cl_mem other = new_buffer(&rig, 0, BYTES, NULL);
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_mem image = clCreateImage(rig.context, 0, &format, &(cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 8, 8}, NULL, &err);
    int *svm = clSVMAlloc(rig.context, CL_MEM_READ_WRITE, 512, 0);
    OK(clEnqueueFillBuffer(queue, data, colour, 4, 0, 64, 0, NULL, NULL));
    OK(clEnqueueCopyBuffer(queue, data, other, 0, 0, 48, 0, NULL, NULL));
    OK(clEnqueueWriteBufferRect(queue, data, CL_FALSE, zero, zero, box, 16, 0, 16, 0, host, 0, NULL, NULL));
    OK(clEnqueueWriteImage(queue, image, CL_FALSE, zero, box, 0, 0, host, 0, NULL, NULL));
    OK(clEnqueueSVMMemcpy(queue, CL_FALSE, svm, host, 512, 0, NULL, NULL));
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, host, svm, 256, 0, NULL, NULL));
    void *mapped = clEnqueueMapBuffer(queue, other, CL_TRUE, CL_MAP_READ, 0, 40, 0, NULL, NULL, NULL);
    OK(clEnqueueUnmapMemObject(queue, other, mapped, 0, NULL, NULL));
    OK(clEnqueueMigrateMemObjects(queue, 1, &other, 0, 0, NULL, NULL));
    OK(clEnqueueBarrier(queue));
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    OK(clEnqueueTask(queue, add, 0, NULL, NULL));
    clEnqueueReadBuffer(queue, data, CL_TRUE, BYTES, 4, host, 0, NULL, NULL);
    OK(clFinish(queue));
}

static void describe(cl_command_queue of) {
    cl_queue_properties flags, list[8] = {0};
    size_t length = 99;
    cl_uint event_references;
    cl_ulong time;
    cl_event done;
    OK(clGetCommandQueueInfo(of, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    err = clGetCommandQueueInfo(of, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &length);
    printf("flags %lu, list %d %zu: %lu %lu %lu, ", flags, err, length, list[0], list[1], list[2]);
    launch(of, 1, 0, NULL, NULL);
    launch(of, 1, 0, NULL, &done);
    OK(clFinish(of));
    printf("times %d, ", clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    OK(clReleaseEvent(done));

    /* A command that cannot start has a steady count. */
    cl_event gate = clCreateUserEvent(rig.context, &err);
    launch(of, 1, 1, &gate, &done);
    OK(clGetEventInfo(done, CL_EVENT_REFERENCE_COUNT, sizeof event_references, &event_references, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(of));
    printf("references %u\n", event_references);
}

static void CL_CALLBACK raise_flag(cl_context context, void *flag) { atomic_store((atomic_int *)flag, 1); }

/* Prints all that tracing could disturb. */
static void observe(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    cl_queue_properties lists[][3] = {
        {0}, {CL_QUEUE_PROPERTIES, 0}, {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE},
        {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE},
    };
    describe(queue);
    describe(new_queue(&rig, CL_QUEUE_PROFILING_ENABLE));
    describe(clCreateCommandQueueWithProperties(rig.context, rig.device, NULL, &err));
    for (int i = 0; i < 4; i++) describe(clCreateCommandQueueWithProperties(rig.context, rig.device, lists[i], &err));
    clCreateCommandQueue(rig.context, rig.device, 1 << 20, &err);
    printf("bad flags %d, marker %d, ", err, clEnqueueMarker(queue, NULL));
    printf("bad list %d\n", clEnqueueMarkerWithWaitList(queue, 3, NULL, NULL));

    /* A context dies once its last command is over, with no further call. */
    atomic_int dead = 0;
    cl_context context = clCreateContext(NULL, 1, &rig.device, NULL, NULL, &err);
    OK(clSetContextDestructorCallback(context, raise_flag, &dead));
    cl_command_queue last = clCreateCommandQueue(context, rig.device, 0, &err);
    cl_mem large = clCreateBuffer(context, 0, 32 * BYTES, NULL, &err);
    OK(clEnqueueFillBuffer(last, large, &err, 1, 0, 32 * BYTES, 0, NULL, NULL));
    clReleaseMemObject(large), clReleaseCommandQueue(last), clReleaseContext(context);
    for (int i = 0; i < 3000 && !atomic_load(&dead); i++) usleep(10000);
    printf("context died %d\n", atomic_load(&dead));
}

static void blocking_frames(void) {
    int *frame = new_ints(N, 0), *result = new_ints(N, 0);
    for (int i = 0; i < TURNS; i++) {
        frame[1234] = i; /* between the samples */
        OK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES, frame, 0, NULL, NULL)); // blocking upload
        launch(queue, 1, 0, NULL, NULL);
        OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, result, 0, NULL, NULL)); // blocking download
    }
}

/* Pinned, and a gate always holds the next frame in its queue while the host waits. */
static void good_frames(void) {
    int *frames[2] = {pinned(), pinned()};
    cl_event gate = NULL, last = NULL;
    for (int i = 0; i < TURNS; i++) {
        cl_event next_gate = clCreateUserEvent(rig.context, &err), next;
        frames[i % 2][0] = i;
        OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, frames[i % 2], 1, &next_gate, NULL));
        launch(queue, 1, 0, NULL, &next);
        if (gate) OK(clSetUserEventStatus(gate, CL_COMPLETE)), OK(clWaitForEvents(1, &last));
        gate = next_gate, last = next;
    }
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
}

/* Each upload's source is still zeros when it is enqueued, and different by the time that it runs. */
static void relay(void) {
    cl_event gate = clCreateUserEvent(rig.context, &err);
    int *host = pinned();
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
    for (int i = 0; i < TURNS; i++) {
        launch(queue, 1, 0, NULL, NULL);
        OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
        OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    }
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
}

static void tables(void) {
    int *table = new_ints(4 * N, 3);
    for (int i = 0; i < TURNS; i++) new_buffer(&rig, 0, BYTES, NULL);
    for (int i = 0; i < TURNS; i++) {
        cl_mem copy = clCreateBuffer(rig.context, CL_MEM_COPY_HOST_PTR, 4 * BYTES, table, &err); // table
        OK(clReleaseMemObject(copy));
    }
}

static void crash(void) {
    launch(queue, N, 0, NULL, NULL);
    OK(clFinish(queue));
    cl_event gate = clCreateUserEvent(rig.context, &err);
    launch(queue, N, 1, &gate, NULL);
    raise(SIGKILL);
}

static void CL_CALLBACK die(cl_event event, cl_int status, void *nothing) { raise(SIGKILL); }

static void crash_in_call(void) {
    cl_event done;
    launch(queue, 1, 0, NULL, &done);
    OK(clFinish(queue));
    clSetEventCallback(done, CL_COMPLETE, die, NULL);
    pause();
}

static void polls(void) {
    cl_event gate = clCreateUserEvent(rig.context, &err);
    for (int i = 0; i < 200000; i++) clGetEventInfo(gate, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof err, &err, NULL);
    OK(clReleaseEvent(gate));
}

static void forks(void) {
    cl_uint count;
    if (fork() == 0) clGetPlatformIDs(0, NULL, &count), _exit(0);
    wait(NULL);
    OK(clFinish(queue));
}

static void race(void) {
    cl_command_queue other = new_queue(&rig, 0);
    int *input = new_ints(N, 7);
    OK(clEnqueueWriteBuffer(other, data, CL_FALSE, 0, BYTES, input, 0, NULL, NULL)); // racing upload
    launch(queue, N, 0, NULL, NULL);
    OK(clFinish(other));
    OK(clFinish(queue));
}

static void late_race(void) {
    for (int i = 1; i <= 110000; i++) {
        launch(queue, 1, 0, NULL, NULL);
        if (i % 1000 == 0) OK(clFinish(queue));
    }
    race();
}

static void markup(void);

static void *open_gate_late(void *gate) {
    usleep(300000);
    return open_gate(gate);
}

/* Short launches with pauses between them, each waited for. The first is late, as when a driver compiles for it. */
static void sparse(void) {
    const char *source = "kernel void step_once(global int *data) { for (int i = 1; i < 20000; i++) data[i] += data[i - 1] / 3; }";
    rig.program = clCreateProgramWithSource(rig.context, 1, &source, NULL, &err);
    OK(clBuildProgram(rig.program, 0, NULL, "", NULL, NULL));
    cl_kernel step = new_kernel(&rig, "step_once");
    cl_event gate = clCreateUserEvent(rig.context, &err);
    pthread_t thread;
    size_t one = 1;
    ARG(step, 0, data);
    pthread_create(&thread, NULL, open_gate_late, gate);
    for (int turn = 0; turn < 4000; turn++) {
        OK(clEnqueueNDRangeKernel(queue, step, 1, NULL, &one, NULL, turn == 0, turn == 0 ? &gate : NULL, NULL));
        OK(clFinish(queue)); // sparse wait
        usleep(50);
    }
    pthread_join(thread, NULL);
}

/* Two launches on one queue, of which the second is enqueued before the first can start. */
static void backlog(void) {
    cl_event gate = clCreateUserEvent(rig.context, &err);
    launch(queue, N, 1, &gate, NULL);
    launch(queue, N, 0, NULL, NULL);
    open_gate(gate);
    OK(clFinish(queue));
}

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static atomic_int called_back;

static void CL_CALLBACK launch_in_turn(cl_event event, cl_int status, void *nothing) {
    atomic_store(&called_back, 1);
    pthread_mutex_lock(&turn);
    launch(queue, N, 0, NULL, NULL);
    pthread_mutex_unlock(&turn);
    atomic_store(&called_back, 2);
}

/* While a callback runs, the main thread enqueues and then the callback does. */
static void callbacks(void) {
    alarm(60);
    cl_event gate = clCreateUserEvent(rig.context, &err), done;
    launch(queue, N, 1, &gate, &done);
    OK(clSetEventCallback(done, CL_COMPLETE, launch_in_turn, NULL));
    pthread_mutex_lock(&turn);
    open_gate(gate);
    OK(clFlush(queue));
    do usleep(1000); while (!atomic_load(&called_back));
    launch(queue, N, 0, NULL, NULL);
    pthread_mutex_unlock(&turn);
    while (atomic_load(&called_back) < 2) usleep(1000);
    OK(clFinish(queue));
}

static void hang(void) { OK(clWaitForEvents(1, &(cl_event){clCreateUserEvent(rig.context, &err)})); }

int main(int count, char **arguments) {
    rig = rig_open();
    queue = new_queue(&rig, 0);
    add = new_kernel(&rig, "add");
    data = new_buffer(&rig, 0, BYTES, NULL);
    int one = 1;
    ARG(add, 0, data);
    ARG(add, 1, one);
#define SCENARIO(name) if (!strcmp(arguments[1], #name)) return name(), 0;
    SCENARIO(sparse) SCENARIO(backlog) SCENARIO(callbacks) SCENARIO(hang)
    SCENARIO(chain) SCENARIO(every_kind) SCENARIO(observe) SCENARIO(blocking_frames) SCENARIO(good_frames)
    SCENARIO(relay) SCENARIO(tables) SCENARIO(crash) SCENARIO(crash_in_call) SCENARIO(polls) SCENARIO(forks)
    SCENARIO(race) SCENARIO(late_race) SCENARIO(markup)
    return BROKEN;
}

/* The test writes a file of this name, which is full of markup too. */
#line 1 "<img src=x onerror=alert(1)>.c"
static void markup(void) { launch(new_queue(&rig, 0), N, 0, NULL, NULL), race(), exit(0); }
