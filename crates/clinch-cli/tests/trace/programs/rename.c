/* A layer that gives every kernel a name with markup in it, which OpenCL C itself cannot. */
#include "case.h"
#include <CL/cl_layer.h>

static const char NAME[] = "</script><b id=\"injected\">'&amp;<!--";
static const cl_icd_dispatch *driver;

static cl_int kernel_info(cl_kernel kernel, cl_kernel_info name, size_t size, void *value, size_t *length) {
    if (name != CL_KERNEL_FUNCTION_NAME) return driver->clGetKernelInfo(kernel, name, size, value, length);
    if (value && size < sizeof NAME) return CL_INVALID_VALUE;
    if (value) memcpy(value, NAME, sizeof NAME);
    if (length) *length = sizeof NAME;
    return CL_SUCCESS;
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *length) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (length) *length = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *below, cl_uint *own_slots, const cl_icd_dispatch **own) {
    static cl_icd_dispatch table = {.clGetKernelInfo = kernel_info};
    driver = below;
    *own = &table;
    *own_slots = sizeof table / sizeof(void *);
    return CL_SUCCESS;
}
