// expect: host-read-in-flight
// A correct loop formats text while its downloads are pending, which uses up the checker's steps. A later stage reads
// the middle of its result too soon.
#include "scene.h"

int main(void) {
    Scene s = scene_open(300, 3);
    int *first = new_ints(s.count, 0), *second = new_ints(s.count, 0), wrong = 0;
    char line[80];
    for (int stage = 0; stage < 16; stage++) {
        download(&s, CL_FALSE, first, NULL);
        snprintf(line, sizeof line, "stage %d at %f", stage, stage * 0.37);
        OK(clFinish(s.queue));
        wrong |= first[150] != 3;
    }
    download(&s, CL_FALSE, second, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    wrong |= second[150] != 3; // <- here
    scene_close(&s);
    free(first);
    free(second);
    return wrong ? WRONG : 0;
}
