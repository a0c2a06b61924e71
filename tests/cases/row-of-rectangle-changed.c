// expect: host-write-in-flight
// While a tile is uploaded the host may change the pixels beside it, but not one of its own.
#include "scene.h"

enum { SIDE = 64, TILE = 8 };

int main(void) {
    Scene s = scene_open(TILE * TILE, 0);
    int *image = new_ints(SIDE * SIDE, 3);
    size_t zero[3] = {0}, corner[3] = {TILE * sizeof(int), TILE, 0}, tile[3] = {TILE * sizeof(int), TILE, 1};
    OK(clEnqueueWriteBufferRect(s.queue, s.buffer, CL_FALSE, zero, corner, tile, 0, 0, SIDE * sizeof(int), 0, image, 0, NULL, NULL));
    image[10 * SIDE + TILE - 1] = image[10 * SIDE + 2 * TILE] = 9;
    WHEN_BUGGY(image[10 * SIDE + TILE + 3] = 9); // <- here
    int status = buffer_holds(&s, 3);
    scene_close(&s);
    free(image);
    return status;
}
