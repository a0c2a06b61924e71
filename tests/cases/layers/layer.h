/* The entry points of an OpenCL layer, for tests that play a driver which is not installed.
 * The file that includes this defines `fill_table`. Build it with -shared -fPIC and name it in OPENCL_LAYERS. */
#pragma once
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>

/* The last parameters of every enqueue call. */
#define WAITS cl_uint count, const cl_event *events, cl_event *event

/* The real driver. */
static const cl_icd_dispatch *next;

/* Sets the functions that the layer replaces. The loader passes the others on. */
static void fill_table(cl_icd_dispatch *table);

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (size_ret) *size_ret = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_ret, const cl_icd_dispatch **ret) {
    static cl_icd_dispatch table;
    next = target;
    fill_table(&table);
    *entries_ret = sizeof table / sizeof(void *);
    *ret = &table;
    return CL_SUCCESS;
}

cl_int clInitLayerWithProperties(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_ret,
                                 const cl_icd_dispatch **ret, const cl_ulong *properties) {
    return clInitLayer(entries, target, entries_ret, ret);
}
