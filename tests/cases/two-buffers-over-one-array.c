// expect: api-error
// Two CL_MEM_USE_HOST_PTR buffers share their memory, and one of them is written.
#include "scene.h"

int main(void) {
    int *storage = new_ints(200, 7), copy[100];
    Scene s = scene_over(100, CL_MEM_USE_HOST_PTR, storage);
    int *start = storage + 100;
    WHEN_BUGGY(start -= 50);
    cl_mem second = new_buffer(&s.rig, CL_MEM_USE_HOST_PTR, s.bytes, start); // <- here
    launch(&s, s.queue, NULL, NULL);
    OK(clEnqueueReadBuffer(s.queue, second, CL_TRUE, 0, s.bytes, copy, 0, NULL, NULL));
    OK(clReleaseMemObject(second));
    scene_close(&s);
    free(storage);
}
