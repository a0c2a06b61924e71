// expect: clean
// layer: future_versions.c
// The driver states a version of the extension from the future.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(1000, 0);
    cl_command_buffer_khr recorded = EXT(clCreateCommandBufferKHR)(1, &s.queue, NULL, NULL);
    RECORD_LAUNCH(recorded, s.add, NULL, NULL);
    OK(EXT(clFinalizeCommandBufferKHR)(recorded));
    REPLAY(recorded);
    int status = buffer_holds(&s, 1);
    OK(EXT(clReleaseCommandBufferKHR)(recorded));
    scene_close(&s);
    return status;
}
