/* Each scenario relies on something that no driver promises. */
#include "scenario.h"

static void new_buffer_taken_for_zeros(void) {
    cl_mem sums = new_buffer(&rig, 0, BYTES, NULL);
    add_to(queue, sums, 1, NULL, NULL);
    EXPECT(holds(queue, sums, 1));
}

static void contents_used_after_being_discarded(void) {
    cl_mem buffer = filled(1);
    OK(clEnqueueMigrateMemObjects(queue, 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL));
    EXPECT(holds(queue, buffer, 1));
}

static void invalidated_mapping_half_written(void) {
    cl_mem buffer = filled(1);
    int *mapped = map(buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION);
    for (int i = 0; i < COUNT / 2; i++) mapped[i] = 1;
    unmap(buffer, mapped);
    EXPECT(holds(queue, buffer, 1));
}

static void written_through_a_mapping_for_reading(void) {
    cl_mem buffer = filled(1);
    int *mapped = map(buffer, CL_TRUE, CL_MAP_READ);
    for (int i = 0; i < COUNT; i++) mapped[i] = 2;
    unmap(buffer, mapped);
    EXPECT(holds(queue, buffer, 2));
}

static void kernel_run_before_the_unmap(void) {
    cl_mem buffer = filled(0);
    int *mapped = map(buffer, CL_TRUE, CL_MAP_WRITE);
    for (int i = 0; i < COUNT; i++) mapped[i] = 2;
    add_to(queue, buffer, 1, NULL, NULL);
    unmap(buffer, mapped);
    EXPECT(holds(queue, buffer, 3));
}

static void host_memory_changed_without_a_map(void) {
    static _Alignas(4096) int data[COUNT];
    cl_mem buffer = new_buffer(&rig, CL_MEM_USE_HOST_PTR, BYTES, data);
    for (int i = 0; i < COUNT; i++) data[i] = 2;
    EXPECT(holds(queue, buffer, 2));
}

static void host_memory_used_after_its_buffer(void) {
    static _Alignas(4096) int data[COUNT];
    OK(clReleaseMemObject(new_buffer(&rig, CL_MEM_USE_HOST_PTR, BYTES, data)));
    EXPECT(!all_equal(data, COUNT, 0));
}

static void shared_memory_read_without_a_map(void) {
    int *shared = clSVMAlloc(rig.context, CL_MEM_READ_WRITE, sizeof(int), 0), one = 1;
    OK(clEnqueueSVMMemFill(queue, shared, &one, sizeof one, sizeof one, 0, NULL, NULL));
    OK(clFinish(queue));
    EXPECT(*shared == 1);
}

static void shared_memory_left_mapped(void) {
    int *shared = clSVMAlloc(rig.context, CL_MEM_READ_WRITE, BYTES, 0), one = 1;
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, shared, BYTES, 0, NULL, NULL));
    OK(clSetKernelArgSVMPointer(add, 0, shared));
    ARG(add, 1, one);
    OK(clEnqueueTask(queue, add, 0, NULL, NULL));
}

static void CL_CALLBACK reuse_source(cl_event event, cl_int status, void *source) { memset(source, 0, BYTES); }

static void source_reused_once_the_write_is_running(void) {
    int *data = new_ints(COUNT, 1);
    cl_mem buffer = filled(0);
    cl_event written;
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, data, 0, NULL, &written));
    OK(clSetEventCallback(written, CL_RUNNING, reuse_source, data));
    EXPECT(holds(queue, buffer, 1));
}

static void old_result_used_during_a_read(void) {
    int *data = new_ints(COUNT, 1);
    OK(clEnqueueReadBuffer(queue, filled(1), CL_FALSE, 0, BYTES, data, 0, NULL, NULL));
    EXPECT(!all_equal(data, COUNT, 1));
}

static void source_filled_after_the_write(void) {
    int *data = new_ints(COUNT, 0);
    cl_mem buffer = filled(0);
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, data, 0, NULL, NULL));
    for (int i = 0; i < COUNT; i++) data[i] = 2;
    EXPECT(holds(queue, buffer, 2));
}

static void small_source_freed_unnoticed(void) {
    int *data = new_ints(4, 0);
    OK(clEnqueueWriteBuffer(queue, filled(0), CL_FALSE, 0, 16, data, 0, NULL, NULL));
    free(data);
}

static void source_freed_and_never_waited_for(void) {
    cl_command_queue other = new_queue(&rig, 0);
    int *data = new_ints(4, 0);
    OK(clEnqueueWriteBuffer(other, filled(0), CL_FALSE, 0, 16, data, 0, NULL, NULL));
    free(data);
    OK(clReleaseCommandQueue(other));
}

static void argument_deleted_before_the_launch(void) {
    cl_mem buffer = filled(0);
    size_t items = 1;
    add_to(queue, buffer, 0, NULL, NULL);
    OK(clFinish(queue));
    OK(clReleaseMemObject(buffer));
    clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 0, NULL, NULL);
}

static void flush_taken_for_a_wait(void) {
    int data[COUNT] = {0};
    OK(clEnqueueReadBuffer(queue, filled(1), CL_FALSE, 0, BYTES, data, 0, NULL, NULL));
    OK(clFlush(queue));
    usleep(5000);
    EXPECT(!all_equal(data, COUNT, 1));
}

static void writer_overtakes_reader_on_another_queue(void) {
    cl_command_queue other = new_queue(&rig, 0);
    cl_mem buffer = filled(1);
    int data[COUNT];
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, data, 0, NULL, NULL));
    OK(clFlush(queue));
    add_to(other, buffer, 1, NULL, NULL);
    OK(clFinish(queue));
    OK(clFinish(other));
    EXPECT(!all_equal(data, COUNT, 1));
}

static void listed_barrier_taken_for_a_full_one(void) {
    cl_command_queue loose = new_queue(&rig, OUT_OF_ORDER);
    cl_mem buffer = filled(0);
    cl_event listed;
    add_to(loose, buffer, 1, NULL, NULL);
    add_to(loose, filled(0), 1, NULL, &listed);
    OK(clEnqueueBarrierWithWaitList(loose, 1, &listed, NULL));
    EXPECT(holds(loose, buffer, 1));
    OK(clFinish(loose));
}

static atomic_int called;

static void CL_CALLBACK note_call(cl_event event, cl_int status, void *semaphore) {
    called = 1;
    if (semaphore) sem_post(semaphore);
}

static void callback_expected_by_the_end_of_finish(void) {
    cl_event done;
    add_to(queue, filled(0), 1, NULL, &done);
    OK(clSetEventCallback(done, CL_COMPLETE, note_call, NULL));
    OK(clFinish(queue));
    EXPECT(called);
}

static void callback_awaited_without_a_flush(void) {
    sem_t semaphore;
    cl_event done;
    sem_init(&semaphore, 0, 0);
    add_to(queue, filled(0), 1, NULL, &done);
    OK(clSetEventCallback(done, CL_COMPLETE, note_call, &semaphore));
    sem_wait(&semaphore);
}

static void polled_without_a_flush(void) {
    cl_event done;
    add_to(queue, filled(0), 1, NULL, &done);
    while (status_of(done) != CL_COMPLETE) usleep(1000);
}

static void *wait_for(void *event) {
    OK(clWaitForEvents(1, event));
    return NULL;
}

static void a_waiting_thread_needs_an_unflushed_queue(void) {
    cl_command_queue other = new_queue(&rig, 0);
    cl_mem buffer = filled(0);
    cl_event produced, consumed;
    pthread_t thread;
    add_to(other, buffer, 1, NULL, &produced);
    add_to(queue, buffer, 1, produced, &consumed);
    pthread_create(&thread, NULL, wait_for, &consumed);
    pthread_join(thread, NULL);
}

static sem_t handed_over, completed;

static void *wait_for_each(void *event) {
    while (!sem_wait(&handed_over)) {
        wait_for(event);
        sem_post(&completed);
    }
    return NULL;
}

/* The host computes for a moment between the two commands, while a completion thread already waits. */
static void writer_overtakes_reader_that_a_thread_awaits(void) {
    static cl_event read;
    cl_command_queue other = new_queue(&rig, 0);
    cl_mem buffer = filled(0);
    int data[COUNT];
    pthread_t thread;
    sem_init(&handed_over, 0, 0);
    sem_init(&completed, 0, 0);
    pthread_create(&thread, NULL, wait_for_each, &read);
    for (int round = 0; round < 8; round++) {
        OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, data, 0, NULL, &read));
        OK(clFlush(queue));
        sem_post(&handed_over);
        for (volatile int work = 0; work < 300000; work++) {}
        add_to(other, buffer, 1, NULL, NULL);
        OK(clFlush(other));
        sem_wait(&completed);
        OK(clFinish(other));
        EXPECT(!all_equal(data, COUNT, round));
    }
}

static void wrong_on_any_driver(void) { EXPECT(holds(queue, filled(1), 2)); }

static void hangs_on_any_driver(void) { pause(); }

SCENARIOS(S(new_buffer_taken_for_zeros), S(contents_used_after_being_discarded), S(invalidated_mapping_half_written),
          S(written_through_a_mapping_for_reading), S(kernel_run_before_the_unmap),
          S(host_memory_changed_without_a_map), S(host_memory_used_after_its_buffer),
          S(shared_memory_read_without_a_map),
          S(shared_memory_left_mapped), S(source_reused_once_the_write_is_running),
          S(old_result_used_during_a_read), S(source_filled_after_the_write), S(small_source_freed_unnoticed),
          S(source_freed_and_never_waited_for),
          S(argument_deleted_before_the_launch), S(flush_taken_for_a_wait),
          S(writer_overtakes_reader_on_another_queue), S(listed_barrier_taken_for_a_full_one),
          S(callback_expected_by_the_end_of_finish), S(callback_awaited_without_a_flush), S(polled_without_a_flush),
          S(a_waiting_thread_needs_an_unflushed_queue), S(writer_overtakes_reader_that_a_thread_awaits),
          S(wrong_on_any_driver), S(hangs_on_any_driver))
