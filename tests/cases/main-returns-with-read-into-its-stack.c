// expect: exit-in-flight
// The last read is never waited for, and its destination goes with main's frame.
#include "scene.h"

int main(void) {
    Scene s = scene_open(8, 0);
    int result[8];
    download(&s, CL_FALSE, result, NULL); // <- here
    WHEN_FIXED(OK(clFinish(s.queue)));
    OK(clReleaseKernel(s.add));
    OK(clReleaseMemObject(s.buffer));
    OK(clReleaseCommandQueue(s.queue));
    rig_close(&s.rig);
}
