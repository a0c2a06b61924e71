/* Correct uses of events, callbacks, queues, threads and processes. */
#include "scenario.h"
#include <sys/wait.h>

static void refused_commands_give_their_errors(void) {
    cl_mem buffer = filled(1);
    cl_event event = NULL, none = NULL;
    int data[COUNT] = {3};
    size_t items = 10, huge = 1 << 20;
    EXPECT(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 0, NULL, &event) == CL_INVALID_KERNEL_ARGS);
    add_to(queue, buffer, 1, NULL, NULL);
    cl_int too_large = clEnqueueNDRangeKernel(queue, add, 1, NULL, &huge, &huge, 0, NULL, &event);
    EXPECT(too_large == CL_INVALID_WORK_GROUP_SIZE || too_large == CL_INVALID_WORK_ITEM_SIZE);
    EXPECT(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 4, BYTES, data, 0, NULL, &event) == CL_INVALID_VALUE);
    EXPECT(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, data, 1, NULL, &event) == CL_INVALID_EVENT_WAIT_LIST);
    EXPECT(clEnqueueCopyBuffer(queue, buffer, buffer, 0, 4, 8, 0, NULL, &event) == CL_MEM_COPY_OVERLAP);
    EXPECT(clEnqueueMarkerWithWaitList(NULL, 0, NULL, &event) == CL_INVALID_COMMAND_QUEUE);
    EXPECT(!clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, BYTES, 4, 0, NULL, &event, &err));
    EXPECT(err == CL_INVALID_VALUE);
    EXPECT(clWaitForEvents(0, NULL) == CL_INVALID_VALUE && clWaitForEvents(1, &none) == CL_INVALID_EVENT);
    EXPECT(!event && data[0] == 3 && holds(queue, buffer, 2));
}

static void events_tell_of_their_commands(void) {
    for (int loose = 0; loose < 2; loose++) {
        cl_command_queue own = new_queue(&rig, CL_QUEUE_PROFILING_ENABLE | loose * OUT_OF_ORDER), named;
        cl_mem buffer = filled(0);
        cl_event events[2];
        cl_command_type type;
        cl_ulong times[2][4];
        add_to(own, buffer, 1, NULL, &events[0]);
        add_to(own, buffer, 1, events[0], &events[1]);
        OK(clFlush(own));
        for (cl_int before = CL_QUEUED, now; before != CL_COMPLETE; before = now)
            EXPECT((now = status_of(events[1])) <= before);
        EXPECT(status_of(events[0]) == CL_COMPLETE);
        OK(clWaitForEvents(2, events));
        for (int i = 0; i < 8; i++)
            OK(clGetEventProfilingInfo(events[i / 4], CL_PROFILING_COMMAND_QUEUED + i % 4, 8, &times[i / 4][i % 4], NULL));
        EXPECT(times[0][0] <= times[0][1] && times[0][2] <= times[0][3] && times[0][3] <= times[1][2]);
        OK(clGetEventInfo(events[1], CL_EVENT_COMMAND_QUEUE, sizeof named, &named, NULL));
        OK(clGetEventInfo(events[1], CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
        EXPECT(named == own && type == CL_COMMAND_NDRANGE_KERNEL);
        OK(clReleaseCommandQueue(own));
    }
}

static void a_wide_graph_on_an_out_of_order_queue(void) {
    enum { WIDTH = 24 };
    cl_command_queue loose = new_queue(&rig, OUT_OF_ORDER);
    cl_mem buffers[WIDTH];
    cl_event done[WIDTH];
    for (int i = 0; i < WIDTH; i++) add_to(loose, buffers[i] = filled(i), 1, NULL, NULL);
    OK(clEnqueueBarrier(loose));
    for (int i = 0; i < WIDTH; i++) add_to(loose, buffers[i], 2, NULL, &done[i]);
    OK(clEnqueueBarrierWithWaitList(loose, WIDTH, done, NULL));
    for (int i = 0; i < WIDTH; i++) add_to(loose, buffers[i], 4, NULL, NULL);
    OK(clEnqueueMarker(loose, &done[0]));
    OK(clReleaseCommandQueue(loose));
    add_to(queue, buffers[0], 0, done[0], NULL);
    for (int i = 0; i < WIDTH; i++) EXPECT(holds(queue, buffers[i], i + 7));
}

static void one_queue_goes_on_while_another_waits_for_the_host(void) {
    cl_command_queue other = new_queue(&rig, 0);
    cl_mem buffer = filled(1);
    cl_event gate = user_event(), done;
    int data[COUNT] = {77};
    OK(clEnqueueReadBuffer(other, buffer, CL_FALSE, 0, BYTES, data, 1, &gate, &done));
    OK(clFlush(other));
    add_to(queue, buffer, 1, NULL, NULL);
    OK(clFinish(queue));
    EXPECT(status_of(done) > CL_RUNNING && data[0] == 77);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clWaitForEvents(1, &done));
    EXPECT(!all_equal(data, COUNT, 2));
}

static sem_t called;
static atomic_int statuses;

static void CL_CALLBACK count_status(cl_event event, cl_int status, void *wanted) {
    EXPECT(status_of(event) <= (long)wanted);
    statuses += 1 << (long)wanted;
    sem_post(&called);
}

static void CL_CALLBACK open_gate(cl_event event, cl_int status, void *gate) {
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
}

static void callbacks_of_every_status(void) {
    sem_init(&called, 0, 0);
    cl_event events[3] = {user_event()};
    add_to(queue, filled(0), 1, NULL, &events[1]);
    OK(clWaitForEvents(1, &events[1]));
    add_to(queue, filled(0), 1, NULL, &events[2]);
    OK(clSetEventCallback(events[0], CL_COMPLETE, count_status, NULL));
    OK(clSetEventCallback(events[1], CL_COMPLETE, count_status, NULL));
    for (long status = 0; status < 3; status++) OK(clSetEventCallback(events[2], status, count_status, (void *)status));
    OK(clSetEventCallback(events[2], CL_COMPLETE, open_gate, events[0]));
    OK(clReleaseEvent(events[2]));
    OK(clFlush(queue));
    for (int i = 0; i < 5; i++) sem_wait(&called);
    EXPECT(statuses == 3 + 2 + 4);
}

static cl_mem chained;

static void CL_CALLBACK next_link(cl_event event, cl_int status, void *left) {
    if (!left) return (void)sem_post(&called);
    cl_event done;
    add_to(queue, chained, 1, NULL, &done);
    OK(clFlush(queue));
    OK(clSetEventCallback(done, CL_COMPLETE, next_link, (char *)left - 1));
    OK(clReleaseEvent(done));
}

static void each_callback_enqueues_the_next_command(void) {
    sem_init(&called, 0, 0);
    chained = filled(0);
    next_link(NULL, 0, (void *)50);
    sem_wait(&called);
    EXPECT(holds(queue, chained, 50));
}

static void native(void *block) { sem_post(*(sem_t **)block); }

static void flushed_work_runs_with_no_further_call(void) {
    if (!(device_bits(CL_DEVICE_EXECUTION_CAPABILITIES) & CL_EXEC_NATIVE_KERNEL)) return;
    sem_init(&called, 0, 0);
    sem_t *block = &called;
    OK(clEnqueueNativeKernel(queue, native, &block, sizeof block, 0, NULL, NULL, 0, NULL, NULL));
    OK(clFlush(queue));
    sem_wait(&called);
}

static void *flush_after_a_sleep(void *other) {
    usleep(800 * 1000);
    OK(clFlush(other));
    return NULL;
}

static void another_thread_flushes_later(void) {
    cl_command_queue other = new_queue(&rig, 0);
    cl_mem buffer = filled(0);
    cl_event done;
    pthread_t thread;
    add_to(other, buffer, 1, NULL, &done);
    add_to(queue, buffer, 2, done, NULL);
    pthread_create(&thread, NULL, flush_after_a_sleep, other);
    EXPECT(holds(queue, buffer, 3));
    pthread_join(thread, NULL);
}

static void *fill_and_read(void *shared) {
    cl_mem buffer = new_buffer(&rig, 0, BYTES, NULL);
    for (int round = 0; round < 100; round++) {
        OK(clEnqueueFillBuffer(shared, buffer, &round, sizeof round, 0, BYTES, 0, NULL, NULL));
        if (round % 3 == 0) OK(clFinish(shared));
        if (round % 2 == 0) EXPECT(holds(shared, buffer, round));
    }
    OK(clReleaseMemObject(buffer));
    return NULL;
}

static void threads_share_queues(void) {
    cl_command_queue other = new_queue(&rig, 0);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, fill_and_read, i % 2 ? queue : other);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    OK(clFinish(other));
}

static void more_commands_than_are_held_back(void) {
    cl_mem buffer = filled(0);
    cl_event gate = user_event();
    for (int i = 0; i < 5000; i++) {
        add_to(queue, buffer, 1, i == 1500 ? gate : NULL, NULL);
        if (i == 4000) OK(clSetUserEventStatus(gate, CL_COMPLETE));
    }
    EXPECT(holds(queue, buffer, 5000));
}

static void a_forked_child_frees_its_copy(void) {
    int *data = new_ints(COUNT, 5), status;
    cl_mem buffer = filled(0);
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, data, 0, NULL, NULL));
    pid_t child = fork();
    if (!child) free(data), _exit(0);
    EXPECT(waitpid(child, &status, 0) == child && status == 0 && holds(queue, buffer, 5));
}

#define FIND(name, ...) \
    cl_int (*name)(__VA_ARGS__) = clGetExtensionFunctionAddressForPlatform(platform, #name)

static void a_command_buffer_keeps_its_place(void) {
    cl_platform_id platform;
    OK(clGetDeviceInfo(rig.device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    void *(*create)(cl_uint, cl_command_queue *, void *, cl_int *) =
        clGetExtensionFunctionAddressForPlatform(platform, "clCreateCommandBufferKHR");
    if (!create) return;
    FIND(clCommandNDRangeKernelKHR, void *, void *, void *, cl_kernel, cl_uint, void *, size_t *, void *, cl_uint,
         void *, void *, void *);
    FIND(clFinalizeCommandBufferKHR, void *);
    FIND(clEnqueueCommandBufferKHR, cl_uint, void *, void *, cl_uint, cl_event *, cl_event *);
    cl_mem buffer = filled(0);
    size_t items = COUNT;
    int ten = 10;
    add_to(queue, buffer, 1, NULL, NULL);
    void *recording = create(1, &queue, NULL, &err);
    OK(err);
    OK(clCommandNDRangeKernelKHR(recording, NULL, NULL, add, 1, NULL, &items, NULL, 0, NULL, NULL, NULL));
    OK(clFinalizeCommandBufferKHR(recording));
    OK(clEnqueueFillBuffer(queue, buffer, &ten, sizeof ten, 0, BYTES, 0, NULL, NULL));
    OK(clEnqueueCommandBufferKHR(0, NULL, recording, 0, NULL, NULL));
    EXPECT(holds(queue, buffer, 11));
}

/* Last, because the context may be lost. */
static void a_failed_user_event_ends_its_waiters(void) {
    cl_command_queue doomed = new_queue(&rig, 0);
    cl_event gate = user_event(), done;
    cl_mem buffer = filled(0);
    add_to(queue, filled(0), 1, NULL, NULL);
    add_to(doomed, buffer, 1, gate, &done);
    OK(clFlush(doomed));
    OK(clSetUserEventStatus(gate, -1));
    clWaitForEvents(1, &done);
    EXPECT(status_of(done) < 0);
}

SCENARIOS(S(refused_commands_give_their_errors), S(events_tell_of_their_commands),
          S(a_wide_graph_on_an_out_of_order_queue), S(one_queue_goes_on_while_another_waits_for_the_host),
          S(callbacks_of_every_status), S(each_callback_enqueues_the_next_command),
          S(flushed_work_runs_with_no_further_call), S(another_thread_flushes_later), S(threads_share_queues),
          S(more_commands_than_are_held_back), S(a_forked_child_frees_its_copy), S(a_command_buffer_keeps_its_place),
          S(a_failed_user_event_ends_its_waiters))
