// expect: clean
// fread is offered a whole ring, but the file ends long before the half that an upload is using.
#include "scene.h"

static char ring[16384];

int main(void) {
    Scene s = scene_open(sizeof ring / 2 / sizeof(int), 7);
    FILE *file = tmpfile();
    fwrite(ring, 1, 100, file);
    rewind(file);
    upload(&s, CL_FALSE, ring + s.bytes, NULL);
    size_t got = fread(ring, 1, sizeof ring, file);
    scene_close(&s);
    return got == 100 ? 0 : WRONG;
}
