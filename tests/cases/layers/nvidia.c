/* An OpenCL layer below clinch that plays NVIDIA's driver, where that differs from the others. */
#include "layer.h"
#include <unistd.h>

/* The process that started the driver. */
static pid_t owner;

/* In a forked child it refuses even this question. */
static cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t size, void *value, size_t *size_ret) {
    return getpid() == owner ? next->clGetPlatformInfo(platform, name, size, value, size_ret) : CL_INVALID_DEVICE;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    cl_int status = next->clGetDeviceInfo(device, name, size, value, size_ret);
    if (status == CL_SUCCESS && value && name == CL_DEVICE_VENDOR_ID) *(cl_uint *)value = 0x10de;
    return status;
}

/* Its compiler cannot describe the arguments of a kernel that has none. */
static int is_refused(cl_program program, const char *options) {
    char source[4096] = "";
    next->clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL);
    return options && strstr(options, "-cl-kernel-arg-info") && strstr(source, "() {");
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                    void (*notify)(cl_program, void *), void *data) {
    if (!is_refused(program, options)) return next->clBuildProgram(program, count, devices, options, notify, data);
    if (notify) notify(program, data);
    return CL_BUILD_PROGRAM_FAILURE;
}

/* The fault shows only at the link, so this succeeds and leaves nothing that can be linked. */
static cl_int compile(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      cl_uint header_count, const cl_program *headers, const char **names,
                      void (*notify)(cl_program, void *), void *data) {
    if (is_refused(program, options)) return CL_SUCCESS;
    return next->clCompileProgram(program, count, devices, options, header_count, headers, names, notify, data);
}

/* It accepts any origin. The driver below does not, so it gets 0. */
static cl_mem sub_buffer(cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type, const void *info, cl_int *err) {
    cl_buffer_region region = {0, ((const cl_buffer_region *)info)->size};
    return next->clCreateSubBuffer(buffer, flags, type, &region, err);
}

static void fill_table(cl_icd_dispatch *table) {
    owner = getpid();
    table->clGetPlatformInfo = platform_info;
    table->clGetDeviceInfo = device_info;
    table->clBuildProgram = build;
    table->clCompileProgram = compile;
    table->clCreateSubBuffer = sub_buffer;
}
