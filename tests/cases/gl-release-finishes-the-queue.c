// expect: clean
// A kernel runs on an object that is shared with OpenGL, on a driver that finishes the queue when it is released.
// layer: blocking-driver.c
#include "scene.h"
#include <CL/cl_gl.h>

int main(void) {
    Scene s = scene_open(1024, 7);
    OK(clEnqueueAcquireGLObjects(s.queue, 1, &s.buffer, 0, NULL, NULL));
    launch(&s, s.queue, NULL, NULL);
    OK(clEnqueueReleaseGLObjects(s.queue, 1, &s.buffer, 0, NULL, NULL));
    int status = buffer_holds(&s, 8);
    scene_close(&s);
    return status;
}
