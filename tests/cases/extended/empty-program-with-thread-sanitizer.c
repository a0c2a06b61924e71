// expect: clean
// Nothing but set-up and exit, in a program built with gcc's ThreadSanitizer.
// build: -fsanitize=thread
#include "scene.h"

int main(void) {
    Scene s = scene_open(16, 7);
    scene_close(&s);
}
