// expect: clean
// More rows than the checker remembers go down and up again on one queue, all behind one user event.
#include "scene.h"
enum { ROWS = 1200, WIDTH = 64, ROW_BYTES = WIDTH * sizeof(int) };

int main(void) {
    Scene s = scene_open(ROWS * WIDTH, 7);
    cl_mem second = new_buffer(&s.rig, 0, s.bytes, NULL);
    int *rows = new_ints(s.count, 0);
    cl_event gate = new_gate(&s.rig);
    launch(&s, s.queue, &gate, NULL);
    for (int i = 0; i < ROWS; i++)
        OK(clEnqueueReadBuffer(s.queue, s.buffer, CL_FALSE, i * ROW_BYTES, ROW_BYTES, rows + i * WIDTH, 0, NULL, NULL));
    for (int i = 0; i < ROWS; i++)
        OK(clEnqueueWriteBuffer(s.queue, second, CL_FALSE, i * ROW_BYTES, ROW_BYTES, rows + i * WIDTH, 0, NULL, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(s.queue));
    OK(clReleaseEvent(gate));
    OK(clReleaseMemObject(second));
    scene_close(&s);
    return all_equal(rows, s.count, 8);
}
