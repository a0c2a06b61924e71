// expect: argument-mismatch or api-error
// The kernel's `real` is a double, and the host's a float. Some drivers accept that.
#include "trial.h"

int main(void) {
    open_with("typedef double real;\ntypedef struct { char tag; real weight[2]; } Item;\n"
              "kernel void k(real scale, Item item) {}");
    PICK(float, double) scale = 2;
    struct { char tag; double weight[2]; } item = {0};
    clSetKernelArg(k, 0, sizeof scale, &scale); // <- here
    ARG(k, 1, item);
    return finish(0);
}
