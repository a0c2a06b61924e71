/* Correct programs, for a driver that waits inside their calls: see tests/cases/layers/blocking-driver.c. */
#include "scenario.h"
#include <CL/cl_gl.h>

enum { FRAMES = 40 };

static void gl_objects_released_in_each_frame(void) {
    cl_mem shared = filled(0);
    for (int frame = 0; frame < FRAMES; frame++) {
        cl_event released;
        OK(clEnqueueAcquireGLObjects(queue, 1, &shared, 0, NULL, NULL));
        add_to(queue, shared, 1, NULL, NULL);
        OK(clEnqueueReleaseGLObjects(queue, 1, &shared, 0, NULL, &released));
        OK(clWaitForEvents(1, &released));
        OK(clReleaseEvent(released));
    }
    EXPECT(holds(queue, shared, FRAMES));
}

static void *enqueue_and_then_set(void *gate) {
    cl_command_queue own = new_queue(&rig, 0);
    usleep(100000);
    EXPECT(holds(own, filled(5), 5));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

static void gl_release_waits_for_another_thread(void) {
    cl_mem shared = filled(0);
    cl_event gate = user_event();
    pthread_t thread;
    OK(clEnqueueAcquireGLObjects(queue, 1, &shared, 0, NULL, NULL));
    add_to(queue, shared, 1, gate, NULL);
    pthread_create(&thread, NULL, enqueue_and_then_set, gate);
    OK(clEnqueueReleaseGLObjects(queue, 1, &shared, 0, NULL, NULL));
    pthread_join(thread, NULL);
    EXPECT(holds(queue, shared, 1));
}

/* Makes each call that $BLOCKS_IN can name, with commands pending before and after it. */
static void frames_of_mixed_calls(void) {
    cl_mem total = filled(0);
    char name[16];
    for (int frame = 0; frame < FRAMES; frame++) {
        cl_mem temporary = filled(0);
        int *mapped = map(temporary, CL_TRUE, CL_MAP_WRITE);
        for (int i = 0; i < COUNT; i++) mapped[i] = frame;
        add_to(queue, total, 1, NULL, NULL);
        unmap(temporary, mapped);
        add_to(queue, temporary, 1, NULL, NULL);
        OK(clEnqueueCopyBuffer(queue, temporary, total, 0, 0, BYTES, 0, NULL, NULL));
        OK(clReleaseMemObject(temporary));
        add_to(queue, total, 1, NULL, NULL);
        OK(clGetKernelInfo(add, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
        mapped = map(total, CL_TRUE, CL_MAP_READ);
        EXPECT(!all_equal(mapped, COUNT, frame + 2));
        unmap(total, mapped);
    }
}

SCENARIOS(S(gl_objects_released_in_each_frame), S(gl_release_waits_for_another_thread), S(frames_of_mixed_calls))
