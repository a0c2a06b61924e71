// expect: api-error, a warning will do
// layer: nvidia.c
// A sub-buffer starts at an origin that the specification forbids, on a driver that does not look.
#include "case.h"

int main(void) {
    Rig rig = rig_open();
    cl_mem whole = new_buffer(&rig, CL_MEM_READ_WRITE, 8192, NULL);
#ifdef FIXED
    cl_buffer_region region = {4096, 16};
#else
    cl_buffer_region region = {16, 16};
#endif
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL); // <- here
    OK(clReleaseMemObject(part));
    OK(clReleaseMemObject(whole));
    rig_close(&rig);
    return 0;
}
