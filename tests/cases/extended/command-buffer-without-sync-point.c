// expect: device-race
// driver: intel, pocl7
// In a command buffer for an out-of-order queue, nothing puts the fill before the kernel.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(1000, 0);
    cl_command_queue loose = new_queue(&s.rig, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_command_buffer_khr recorded = EXT(clCreateCommandBufferKHR)(1, &loose, NULL, NULL);
    cl_sync_point_khr filled, *after = NULL;
    RECORD(clCommandFillBufferKHR, recorded, s.buffer, &(int){4}, sizeof(int), 0L, s.bytes, 0, NULL, &filled, NULL);
    WHEN_FIXED(after = &filled);
    RECORD_LAUNCH(recorded, s.add, after, NULL); // <- here
    OK(EXT(clFinalizeCommandBufferKHR)(recorded));
    REPLAY(recorded);
    OK(clFinish(loose));
    int status = buffer_holds(&s, 5);
    OK(EXT(clReleaseCommandBufferKHR)(recorded));
    OK(clReleaseCommandQueue(loose));
    scene_close(&s);
    return status;
}
