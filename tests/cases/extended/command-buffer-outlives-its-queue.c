// expect: clean
// driver: intel, pocl7
// A command buffer is replayed many times, and once more after the program has released its queue.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(1000, 0);
    cl_command_queue queue = new_queue(&s.rig, 0);
    cl_command_buffer_khr recorded = EXT(clCreateCommandBufferKHR)(1, &queue, NULL, NULL);
    RECORD_LAUNCH(recorded, s.add, NULL, NULL);
    OK(EXT(clFinalizeCommandBufferKHR)(recorded));
    for (int turn = 0; turn < 100; turn++) {
        REPLAY(recorded);
        OK(clFinish(queue));
    }
    OK(clReleaseCommandQueue(queue));
    cl_event last;
    OK(EXT(clEnqueueCommandBufferKHR)(0, NULL, recorded, 0, NULL, &last));
    OK(clWaitForEvents(1, &last));
    OK(clReleaseEvent(last));
    int status = buffer_holds(&s, 101);
    OK(EXT(clReleaseCommandBufferKHR)(recorded));
    scene_close(&s);
    return status;
}
