// expect: clean
// driver: intel, pocl7
// After the recording, the kernel gets another buffer, which a second queue uses during the replay.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(1000, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_mem second = new_buffer(&s.rig, 0, s.bytes, NULL);
    cl_command_buffer_khr recorded = EXT(clCreateCommandBufferKHR)(1, &s.queue, NULL, NULL);
    RECORD_LAUNCH(recorded, s.add, NULL, NULL);
    OK(EXT(clFinalizeCommandBufferKHR)(recorded));
    OK(EXT(clRetainCommandBufferKHR)(recorded));
    OK(EXT(clReleaseCommandBufferKHR)(recorded));
    ARG(s.add, 0, second);
    for (int turn = 0; turn < 3; turn++) {
        OK(clEnqueueFillBuffer(other, second, &turn, sizeof turn, 0, s.bytes, 0, NULL, NULL));
        REPLAY(recorded);
        OK(clFinish(s.queue));
        OK(clFinish(other));
    }
    int status = buffer_holds(&s, 3);
    OK(EXT(clReleaseCommandBufferKHR)(recorded));
    OK(clReleaseMemObject(second));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
