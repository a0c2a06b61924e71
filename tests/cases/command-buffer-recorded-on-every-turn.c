// expect: leak
// Each turn records a new command buffer, and none is released.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(1000, 0);
    for (int turn = 0; turn < 12; turn++) {
        cl_command_buffer_khr recorded = EXT(clCreateCommandBufferKHR)(1, &s.queue, NULL, NULL); // <- here
        RECORD_LAUNCH(recorded, s.add, NULL, NULL);
        OK(EXT(clFinalizeCommandBufferKHR)(recorded));
        REPLAY(recorded);
        OK(clFinish(s.queue));
        WHEN_FIXED(OK(EXT(clReleaseCommandBufferKHR)(recorded)));
    }
    int status = buffer_holds(&s, 12);
    scene_close(&s);
    return status;
}
