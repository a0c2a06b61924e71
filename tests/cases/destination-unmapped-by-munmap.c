// expect: host-freed-in-flight
// Anonymous pages are given back while a read is still due to fill them.
#include "scene.h"
#include <sys/mman.h>

int main(void) {
    Scene s = scene_open(1 << 14, 1);
    void *pages = mmap(NULL, s.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    download(&s, CL_FALSE, pages, NULL); // <- here
    WHEN_FIXED(OK(clFinish(s.queue)));
    munmap(pages, s.bytes);
    scene_close(&s);
}
