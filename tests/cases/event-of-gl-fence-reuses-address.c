// expect: clean
// Events that stand for OpenGL fences get the addresses of events that were released.
// layer: extensions.c
#include "case.h"
#include <CL/cl_gl.h>

int main(void) {
    Rig rig = rig_open();
    cl_command_queue queue = new_queue(&rig, 0);
    for (int i = 0; i < 300; i++) {
        cl_int err;
        cl_event marker, fence = clCreateEventFromGLsyncKHR(rig.context, (cl_GLsync)1, &err);
        OK(err);
        OK(clEnqueueMarkerWithWaitList(queue, 1, &fence, &marker));
        OK(clFinish(queue));
        OK(clReleaseEvent(marker));
        OK(clReleaseEvent(fence));
    }
    OK(clReleaseCommandQueue(queue));
    rig_close(&rig);
}
