// expect: no error
// One variable is filled while the other is read. From -O1 on, the compiler loads both and then picks one.
#include "scene.h"

static int even, odd;

__attribute__((noinline)) static int previous(int step) { return step & 1 ? even : odd; }

int main(void) {
    Scene s = scene_open(1, 7);
    int sum = 0;
    for (int step = 0; step < 8; step++) {
        download(&s, CL_FALSE, step & 1 ? &odd : &even, NULL);
        sum += previous(step);
        OK(clFinish(s.queue));
    }
    scene_close(&s);
    return sum == 49 ? 0 : WRONG;
}
