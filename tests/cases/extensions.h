/* The functions of extensions, which a case gets by their names. */
#pragma once
#include "scene.h"
#include <CL/cl_ext.h>

static inline void *look_up(Scene *s, const char *name) {
    cl_platform_id platform;
    OK(clGetDeviceInfo(s->rig.device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function) exit(SKIP);
    return function;
}

/* Needs a scene called `s`. */
#define EXT(name) ((name##_fn)look_up(&s, #name))

#define HOST_USM(bytes) ((int *)EXT(clHostMemAllocINTEL)(s.rig.context, NULL, bytes, 0, NULL))
#define DEVICE_USM(bytes) ((int *)EXT(clDeviceMemAllocINTEL)(s.rig.context, s.rig.device, NULL, bytes, 0, NULL))
#define SHARED_USM(bytes) ((int *)EXT(clSharedMemAllocINTEL)(s.rig.context, s.rig.device, NULL, bytes, 0, NULL))
#define FREE_USM(pointer) OK(EXT(clMemFreeINTEL)(s.rig.context, pointer))
#define POINT(kernel, index, pointer) OK(EXT(clSetKernelArgMemPointerINTEL)(kernel, index, pointer))
#define COPY(queue, blocking, to, from, bytes) \
    OK(EXT(clEnqueueMemcpyINTEL)(queue, blocking, to, from, bytes, 0, NULL, NULL))

/* From version 0.9.5 of cl_khr_command_buffer, a list of properties follows the queue. */
static inline int records_with_properties(Scene *s) {
    static cl_name_version all[256];
    OK(clGetDeviceInfo(s->rig.device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof all, all, NULL));
    for (int i = 0; i < 256; i++)
        if (!strcmp(all[i].name, "cl_khr_command_buffer")) return all[i].version >= CL_MAKE_VERSION(0, 9, 5);
    exit(SKIP);
}

/* Records a command other than a launch. The arguments that follow the properties must have their exact types. */
#define RECORD(name, buffer, ...)                                                                       \
    OK(records_with_properties(&s) ? ((cl_int(*)())look_up(&s, #name))(buffer, NULL, NULL, __VA_ARGS__) \
                                   : ((cl_int(*)())look_up(&s, #name))(buffer, NULL, __VA_ARGS__))
#define RECORD_LAUNCH(buffer, kernel, after, done)                                                                 \
    OK(EXT(clCommandNDRangeKernelKHR)(buffer, NULL, NULL, kernel, 1, NULL, &s.count, NULL, after != NULL, after, \
                                      done, NULL))
#define REPLAY(buffer) OK(EXT(clEnqueueCommandBufferKHR)(0, NULL, buffer, 0, NULL, NULL))
