// expect: kernel-out-of-bounds
// flags: --kernels
// A kernel that also has an image and a sampler writes one row too many.
#include "trial.h"

int main(void) {
    open_with("kernel void k(read_only image2d_t in, sampler_t how, global int *out, local int *spare) {\n"
              "    int2 at = (int2)(get_global_id(0), get_global_id(1)); out[at.y * 8 + at.x] = read_imagei(in, how, at).x; }");
    int *pixels = new_ints(8 * 4 * 4, 5);
    cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
    cl_mem in = kept(clCreateImage2D(rig.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, &format, 8, 4, 0, pixels, NULL));
    cl_sampler how = clCreateSampler(rig.context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, NULL);
    cl_mem out = unset_ints(0, 8 * 4);
    size_t grid[] = {8, PICK(5, 4)};
    ARG(k, 0, in);
    ARG(k, 1, how);
    ARG(k, 2, out);
    OK(clSetKernelArg(k, 3, 64, NULL));
    OK(clEnqueueNDRangeKernel(queue, k, 2, NULL, grid, NULL, 0, NULL, NULL)); // <- here
    free(pixels);
    OK(clReleaseSampler(how));
    return finish(holds(out, 8 * 4, 5));
}
