// expect: device-race
// A recorded copy is replayed on one queue while another queue fills its source.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(1000, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_mem source = new_buffer(&s.rig, 0, s.bytes, NULL);
    cl_command_buffer_khr recorded = EXT(clCreateCommandBufferKHR)(1, &s.queue, NULL, NULL);
    RECORD(clCommandCopyBufferKHR, recorded, source, s.buffer, 0L, 0L, s.bytes, 0, NULL, NULL, NULL);
    RECORD_LAUNCH(recorded, s.add, NULL, NULL);
    OK(EXT(clFinalizeCommandBufferKHR)(recorded));

    OK(clEnqueueFillBuffer(other, source, &(int){6}, sizeof(int), 0, s.bytes, 0, NULL, NULL));
    WHEN_FIXED(OK(clFinish(other)));
    REPLAY(recorded); // <- here
    int status = buffer_holds(&s, 7);
    OK(clFinish(other));
    OK(EXT(clReleaseCommandBufferKHR)(recorded));
    OK(clReleaseMemObject(source));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
