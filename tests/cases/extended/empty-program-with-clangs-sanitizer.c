// expect: clean
// Nothing but set-up and exit. Clang links its AddressSanitizer, and so its malloc, into the program.
// compiler: clang
// build: -fsanitize=address -lstdc++
#include "scene.h"

/* Drivers leak. */
const char *__asan_default_options(void) { return "detect_leaks=0"; }

int main(void) {
    Scene s = scene_open(16, 7);
    scene_close(&s);
}
