// expect: use-after-fork, a warning will do
// The child of a fork makes a buffer. In the correct program it only releases what it inherited.
#include "trial.h"
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    open_with("kernel void k(global int *unused) {}");
    if (fork() == 0) {
        WHEN_BUGGY(new_buffer(&rig, 0, 4, NULL)); // <- here
        clReleaseKernel(k);
        _exit(0);
    }
    wait(NULL);
    return finish(0);
}
