// expect: use-after-fork, a warning will do
// layer: nvidia.c
// A forked child gives up at its first question, which the driver refuses there.
#include "case.h"
#include <sys/wait.h>
#include <unistd.h>

static int ask(cl_platform_id platform) {
    char name[256];
    return clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL); // <- here
}

int main(void) {
    Rig rig = rig_open();
    cl_platform_id platform;
    OK(clGetDeviceInfo(rig.device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
#ifdef FIXED
    OK(ask(platform));
    if (fork() == 0) _exit(0);
#else
    if (fork() == 0) _exit(ask(platform) != CL_SUCCESS);
#endif
    wait(NULL);
    rig_close(&rig);
    return 0;
}
