// expect: no error
// A table of kernels is made once, in a loop, and stays reachable for the life of the process.
#include "case.h"

cl_kernel table[35];

int main(void) {
    Rig rig = rig_open();
    for (int i = 0; i < 35; i++) table[i] = new_kernel(&rig, "set");
    rig_close(&rig);
}
