// expect: clean
// A native kernel changes the array that a read has filled and a write then sends, all in one in-order queue.
#include "scene.h"

static void CL_CALLBACK double_all(void *argument) {
    int *data = *(int **)argument;
    for (int i = 0; i < 5000; i++) data[i] *= 2;
}

int main(void) {
    Scene s = scene_open(5000, 7);
    cl_device_exec_capabilities can = 0;
    OK(clGetDeviceInfo(s.rig.device, CL_DEVICE_EXECUTION_CAPABILITIES, sizeof can, &can, NULL));
    if (!(can & CL_EXEC_NATIVE_KERNEL)) return SKIP;
    int *data = new_ints(s.count, 0);
    download(&s, CL_FALSE, data, NULL);
    OK(clEnqueueNativeKernel(s.queue, double_all, &data, sizeof data, 0, NULL, NULL, 0, NULL, NULL));
    upload(&s, CL_FALSE, data, NULL);
    int status = buffer_holds(&s, 14);
    scene_close(&s);
    free(data);
    return status;
}
