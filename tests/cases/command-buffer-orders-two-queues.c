// expect: clean
// The event of an extension's command is all that orders a fill before a read on another queue.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(100, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_command_buffer_khr recorded = EXT(clCreateCommandBufferKHR)(1, &other, NULL, NULL);
    if (!recorded) return SKIP;
    OK(EXT(clFinalizeCommandBufferKHR)(recorded));

    cl_event replayed;
    launch(&s, other, NULL, NULL);
    OK(EXT(clEnqueueCommandBufferKHR)(0, NULL, recorded, 0, NULL, &replayed));
    OK(clWaitForEvents(1, &replayed));
    int status = buffer_holds(&s, 1);
    OK(clReleaseEvent(replayed));
    OK(EXT(clReleaseCommandBufferKHR)(recorded));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
