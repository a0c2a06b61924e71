/* Plays a driver with two extension functions that make objects, by means of core functions. */
#include "layer.h"

static cl_mem create_image(cl_context context, const cl_ulong *properties, cl_mem_flags flags,
                           const cl_image_format *format, const cl_image_desc *shape, void *host, cl_int *status) {
    return next->clCreateImage(context, flags, format, shape, host, status);
}

static void *look_up(cl_platform_id platform, const char *name) {
    if (!strcmp(name, "clCreateImageWithPropertiesINTEL")) return create_image;
    return next->clGetExtensionFunctionAddressForPlatform(platform, name);
}

/* Every fence has been passed already. */
static cl_event event_of_fence(cl_context context, cl_GLsync fence, cl_int *status) {
    cl_event event = next->clCreateUserEvent(context, status);
    next->clSetUserEventStatus(event, CL_COMPLETE);
    return event;
}

static void fill_table(cl_icd_dispatch *table) {
    table->clGetExtensionFunctionAddressForPlatform = look_up;
    table->clCreateEventFromGLsyncKHR = event_of_fence;
}
