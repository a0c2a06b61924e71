// expect: argument-mismatch
// The host packs its pixels in three bytes each, and a `uchar3` takes four.
#include "trial.h"

int main(void) {
    open_with("kernel void k(global const uchar3 *pixels, global int *red) { red[get_global_id(0)] = pixels[get_global_id(0)].x; }");
    enum { PIXELS = 15 };
    char bytes[PIXELS * PICK(3, 4)] = {0};
    cl_mem pixels = kept(new_buffer(&rig, CL_MEM_COPY_HOST_PTR, sizeof bytes, bytes)), red = unset_ints(0, PIXELS);
    ARG(k, 0, pixels); // <- here
    ARG(k, 1, red);
    run(PIXELS);
    return finish(holds(red, PIXELS, 0));
}
