// expect: clean
// The program is built without -cl-kernel-arg-info. Whether it then has argument names is up to the driver, and clinch
// must not change the answer.
// output: as without clinch
#include "scene.h"

int main(void) {
    Scene s = scene_open(16, 7);
    char name[16] = "";
    cl_int status = clGetKernelArgInfo(s.add, 0, CL_KERNEL_ARG_NAME, sizeof name, name, NULL);
    printf("status %d, name `%s`\n", status, name);
    scene_close(&s);
}
