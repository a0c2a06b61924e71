// expect: kernel-arg-race
// A program with no thread of its own launches one kernel from `main` and from a callback, each with its own amount.
#include "scene.h"
#include <semaphore.h>
#include <unistd.h>

enum { TURNS = 20 };

static Scene s;
static cl_kernel for_callback;
static sem_t started, ended;

static void add_often(cl_kernel kernel, int amount) {
    for (int turn = 0; turn < TURNS; turn++) {
        ARG(kernel, 1, amount); // <- here
        usleep(1000);
        OK(clEnqueueNDRangeKernel(s.queue, kernel, 1, NULL, &s.count, NULL, 0, NULL, NULL));
    }
}

static void CL_CALLBACK filled(cl_event event, cl_int status, void *unused) {
    sem_post(&started);
    add_often(for_callback, 1000);
    sem_post(&ended);
}

int main(void) {
    s = scene_open(64, 0);
    WHEN_FIXED(for_callback = new_kernel(&s.rig, "add"));
    WHEN_BUGGY(OK(clRetainKernel(for_callback = s.add)));
    ARG(for_callback, 0, s.buffer);
    sem_init(&started, 0, 0);
    sem_init(&ended, 0, 0);

    int zero = 0;
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_mem scratch = new_buffer(&s.rig, 0, 4096, NULL);
    cl_event gate = new_gate(&s.rig), fill;
    OK(clEnqueueFillBuffer(other, scratch, &zero, sizeof zero, 0, 4096, 1, &gate, &fill));
    OK(clSetEventCallback(fill, CL_COMPLETE, filled, NULL));
    OK(clFlush(other));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    sem_wait(&started);
    add_often(s.add, 1);
    sem_wait(&ended);

    int status = buffer_holds(&s, TURNS * 1001);
    OK(clFinish(other));
    OK(clReleaseEvent(gate));
    OK(clReleaseEvent(fill));
    OK(clReleaseMemObject(scratch));
    OK(clReleaseKernel(for_callback));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
