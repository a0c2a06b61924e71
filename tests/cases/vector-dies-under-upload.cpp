// expect: host-freed-in-flight
// A vector dies under its upload, in a program whose `delete` does not end in the C library's `free`.
// build: -fsanitize=address
#include "scene.h"
#include <vector>

// Drivers leak.
extern "C" const char *__asan_default_options() { return "detect_leaks=0"; }

int main() {
    Scene s = scene_open(1024, 7);
    {
        std::vector<int> ones(s.count, 1);
        upload(&s, CL_FALSE, ones.data(), nullptr); // <- here
        WHEN_FIXED(OK(clFinish(s.queue)));
    }
    scene_close(&s);
}
