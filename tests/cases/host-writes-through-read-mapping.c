// expect: use-while-mapped, a warning will do
// A mapping for reading is written.
#include "scene.h"

int main(void) {
    Scene s = scene_open(100, 0);
    cl_map_flags flags = CL_MAP_READ;
    WHEN_FIXED(flags |= CL_MAP_WRITE);
    int *mapped = map(&s, s.buffer, CL_TRUE, flags);
    mapped[50] = 1; // <- here
    unmap(&s, s.buffer, mapped);
    scene_close(&s);
}
