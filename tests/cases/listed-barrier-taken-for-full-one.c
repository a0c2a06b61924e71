// expect: device-race
// A barrier with a wait list does not wait for the earlier commands that it does not list.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    cl_command_queue queue = new_queue(&s.rig, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem copy = new_buffer(&s.rig, 0, s.bytes, NULL);
    cl_event filled[2];
    cl_uint listed = 2;
    WHEN_BUGGY(listed = 1);
    OK(clEnqueueFillBuffer(queue, copy, "\0", 1, 0, s.bytes, 0, NULL, &filled[0]));
    OK(clEnqueueFillBuffer(queue, s.buffer, "\1", 1, 0, s.bytes, 0, NULL, &filled[1]));
    OK(clEnqueueBarrierWithWaitList(queue, listed, filled, NULL));
    OK(clEnqueueCopyBuffer(queue, s.buffer, copy, 0, 0, s.bytes, 0, NULL, NULL)); // <- here
    OK(clFinish(queue));
    for (int i = 0; i < 2; i++) OK(clReleaseEvent(filled[i]));
    OK(clReleaseMemObject(copy));
    OK(clReleaseCommandQueue(queue));
    scene_close(&s);
}
