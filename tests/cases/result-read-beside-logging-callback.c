// expect: host-read-in-flight
// A callback that only logs the end of a download does not make it safe to read the result at once.
#include "scene.h"

static void CL_CALLBACK log_end(cl_event event, cl_int status, void *unused) {}

int main(void) {
    Scene s = scene_open(1 << 14, 7);
    int *result = new_ints(s.count, 0);
    cl_event read;
    download(&s, CL_FALSE, result, &read);
    OK(clSetEventCallback(read, CL_COMPLETE, log_end, NULL));
    WHEN_FIXED(OK(clWaitForEvents(1, &read)));
    int status = result[0] == 7 ? 0 : WRONG; // <- here
    OK(clReleaseEvent(read));
    scene_close(&s);
    return status;
}
