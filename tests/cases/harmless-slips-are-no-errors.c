// expect: no error
// Six buffers that are made once live until main returns, and a loop's first turn waits for an event that is null.
#include "scene.h"

int main(void) {
    Scene s = scene_open(16, 7);
    cl_mem planes[6];
    cl_event last = NULL;
    for (int i = 0; i < 6; i++) planes[i] = new_buffer(&s.rig, 0, s.bytes, NULL);
    for (int i = 0; i < 6; i++) {
        clWaitForEvents(1, &last);
        if (last) OK(clReleaseEvent(last));
        OK(clEnqueueCopyBuffer(s.queue, s.buffer, planes[i], 0, 0, s.bytes, 0, NULL, &last));
    }
    OK(clReleaseEvent(last));
    scene_close(&s);
}
