// expect: clean
// Memory that a download is filling is locked into RAM, which touches none of its bytes.
#include "scene.h"
#include <errno.h>
#include <sys/mman.h>

int main(void) {
    Scene s = scene_open(1 << 12, 7);
    int *result = mmap(NULL, s.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    download(&s, CL_FALSE, result, NULL);
    if (mlock(result, s.bytes) && errno != EPERM) return WRONG;
    scene_close(&s);
    return all_equal(result, s.count, 7);
}
