// expect: clean
// Intel's CPU runtime runs commands on TBB's workers, which the program has already started for loops of its own.
// build: -ltbb
// driver: intel
#include "scene.h"
#include <tbb/parallel_for.h>
#include <unistd.h>
#include <vector>

int main() {
    const int count = 1 << 16;
    std::vector<int> input(count), output(count);
    for (int i = 0; i < 50; i++) tbb::parallel_for(0, count, [&](int at) { input[at] = at; });
    Scene s = scene_open(count, 0);
    for (int round = 0; round < 40; round++) {
        cl_event gate = new_gate(&s.rig);
        OK(clEnqueueWriteBuffer(s.queue, s.buffer, CL_FALSE, 0, s.bytes, input.data(), 1, &gate, nullptr));
        launch(&s, s.queue, nullptr, nullptr);
        download(&s, CL_FALSE, output.data(), nullptr);
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        OK(clFlush(s.queue));
        // The workers copy while the host has not waited yet.
        usleep(3000);
        OK(clFinish(s.queue));
        OK(clReleaseEvent(gate));
        if (output[9] != 10) return WRONG;
    }
    scene_close(&s);
}
