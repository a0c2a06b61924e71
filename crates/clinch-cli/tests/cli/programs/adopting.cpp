// A wrapper takes a handle without retaining it, and so releases the program's only reference.
#include "scene.h"
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>

static size_t size_of(cl_mem handle) { return cl::Buffer(handle).getInfo<CL_MEM_SIZE>(); }

int main() {
    Scene s = scene_open(64, 0);
    // The driver keeps the buffer alive for this one, so that the program gets further.
    cl_buffer_region all = {0, s.bytes};
    cl_mem part = clCreateSubBuffer(s.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &all, NULL);
    size_of(s.buffer);
    buffer_holds(&s, 0);
    scene_close(&s);
    OK(clReleaseMemObject(part));
}
