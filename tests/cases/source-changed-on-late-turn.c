// expect: host-write-in-flight
// Turn 5,000 of 6,000 forgets the wait, and rewrites 4 KiB in the middle of a source of 1 MiB.
#include "scene.h"

int main(void) {
    Scene s = scene_open(1 << 18, 7);
    int *source = new_ints(s.count, 1), forgetful_turn = -1;
    WHEN_BUGGY(forgetful_turn = 5000);
    for (int turn = 0; turn < 6000; turn++) {
        upload(&s, CL_FALSE, source, NULL); // <- here
        if (turn != forgetful_turn) OK(clFinish(s.queue));
        for (int i = 0; i < 1024; i++) source[s.count / 2 + 100 + i] = turn;
        OK(clFinish(s.queue));
    }
    scene_close(&s);
    free(source);
}
