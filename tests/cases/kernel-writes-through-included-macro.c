// expect: device-race, a warning will do
// The kernel's store is made by a macro from a header, and a read on another queue does not wait for it.
#include "case.h"
#include <unistd.h>

static Rig open_with_header(void) {
    char header[] = P_tmpdir "/storeXXXXXX", source[256];
    int file = mkstemp(header);
    dprintf(file, "#define STORE(to, value) ((to) = (value))\n");
    close(file);
    sprintf(source, "#include \"%s\"\nkernel void set(global int *out) { STORE(out[get_global_id(0)], 3); }", header);
    Rig rig = rig_open_with(source);
    remove(header);
    return rig;
}

int main(void) {
    Rig rig = open_with_header();
    cl_command_queue compute = new_queue(&rig, 0), transfer = new_queue(&rig, 0);
    int result[64];
    size_t items = 64;
    cl_mem buffer = new_buffer(&rig, CL_MEM_READ_WRITE, sizeof result, NULL);
    cl_kernel set = new_kernel(&rig, "set");
    ARG(set, 0, buffer);
    OK(clEnqueueNDRangeKernel(compute, set, 1, NULL, &items, NULL, 0, NULL, NULL));
    OK(clFlush(compute));
#ifdef FIXED
    OK(clFinish(compute));
#endif
    OK(clEnqueueReadBuffer(transfer, buffer, CL_TRUE, 0, sizeof result, result, 0, NULL, NULL)); // <- here
    OK(clFinish(compute));
    OK(clReleaseKernel(set));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(compute));
    OK(clReleaseCommandQueue(transfer));
    rig_close(&rig);
    return all_equal(result, items, 3);
}
