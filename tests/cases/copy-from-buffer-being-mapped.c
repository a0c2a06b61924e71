// expect: clean
// A buffer is copied while a map for reading is pending, and the driver's threads have all signals blocked.
#include "scene.h"
#include <pthread.h>
#include <signal.h>

int main(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    Scene s = scene_open(1 << 18, 7);
    launch(&s, s.queue, NULL, NULL);
    OK(clFinish(s.queue));
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    cl_mem copy = new_buffer(&s.rig, 0, s.bytes, NULL);
    int *view = map(&s, s.buffer, CL_FALSE, CL_MAP_READ);
    OK(clEnqueueCopyBuffer(s.queue, s.buffer, copy, 0, 0, s.bytes, 0, NULL, NULL));
    OK(clFinish(s.queue));
    int status = all_equal(view, s.count, 8);
    unmap(&s, s.buffer, view);
    OK(clReleaseMemObject(copy));
    scene_close(&s);
    return status;
}
