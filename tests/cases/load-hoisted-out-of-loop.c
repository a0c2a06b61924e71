// expect: no error
// build: -O2
// `scale` is used only if it was waited for, but the compiler loads it before the loop.
#include "scene.h"

static int scale;
int table[1024];

int main(int count, char **arguments) {
    Scene s = scene_open(1, 7);
    int ready = count > 1, sum = 0;
    for (int i = 0; i < 1024; i++) table[i] = count;
    download(&s, ready, &scale, NULL);
    for (int i = 0; i < 1024; i++) sum += ready ? table[i] * scale : table[i];
    scene_close(&s);
    return sum == 1024 ? 0 : WRONG;
}
