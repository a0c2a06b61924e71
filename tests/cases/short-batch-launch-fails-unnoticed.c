// expect: api-error, a warning will do
// One batch is smaller than the fixed group size. Its launch fails unchecked, between launches that succeed.
#include "scene.h"

int main(void) {
    Scene s = scene_open(256, 0);
    size_t batches[] = {256, 256, 128, 256, 40, 256, 192};
    int result[256];
    for (int batch = 0; batch < 7; batch++) {
        size_t items = batches[batch], group = 64;
        WHEN_FIXED(if (items < group) group = items);
        clEnqueueNDRangeKernel(s.queue, s.add, 1, NULL, &items, &group, 0, NULL, NULL); // <- here
        download(&s, CL_TRUE, result, NULL);
    }
    scene_close(&s);
    return result[0] == 7 ? 0 : WRONG;
}
