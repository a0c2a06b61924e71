// expect: clean
// The program tries an optional plugin and prints dlerror(), which makes the first call of realloc in the process.
#include "scene.h"
#include <dlfcn.h>

/* Cycles small blocks through the allocator's lists, which shows whether the heap is damaged. */
static void use_heap(int count) {
    void *volatile blocks[8];
    for (int i = 0; i < count; i++) blocks[i] = malloc(24);
    for (int i = 0; i < count; i++) free(blocks[i]);
}

int main(void) {
    use_heap(3);
    if (!dlopen("liboptional-plugin.so", RTLD_NOW)) puts(dlerror());
    use_heap(8);
    Scene s = scene_open(16, 7);
    scene_close(&s);
}
