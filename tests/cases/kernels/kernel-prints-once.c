// expect: clean
// flags: --kernels
// output: the same as without clinch
// What a kernel prints appears once, and the program finds no child that it did not start.
#include "trial.h"
#include <sys/wait.h>

int main(void) {
    open_with("kernel void k(global int *data) { printf(\"value %d\\n\", data[0]++); }");
    cl_mem data = ints(0, 1, 7);
    ARG(k, 0, data);
    run(1);
    run(1);
    return finish(wait(NULL) == -1 ? holds(data, 1, 9) : WRONG);
}
