// expect: use-while-mapped, a warning will do
// An array moves to another context by a download into a mapping of its new buffer, which is mapped only for reading.
#include "scene.h"

int main(void) {
    Scene from = scene_open(4096, 8), to = scene_open(4096, 0);
#ifdef FIXED
    int *view = map(&to, to.buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION);
#else
    int *view = map(&to, to.buffer, CL_TRUE, CL_MAP_READ); // <- here
#endif
    download(&from, CL_TRUE, view, NULL);
    unmap(&to, to.buffer, view);
    int status = buffer_holds(&to, 8);
    scene_close(&from);
    scene_close(&to);
    return status;
}
