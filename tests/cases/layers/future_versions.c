/* Plays a driver whose extensions are all at version 9. */
#include "layer.h"

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *used) {
    cl_int status = next->clGetDeviceInfo(device, name, size, value, used);
    for (size_t i = 0; name == CL_DEVICE_EXTENSIONS_WITH_VERSION && value && i < size / sizeof(cl_name_version); i++)
        ((cl_name_version *)value)[i].version = CL_MAKE_VERSION(9, 0, 0);
    return status;
}

static void fill_table(cl_icd_dispatch *table) { table->clGetDeviceInfo = device_info; }
