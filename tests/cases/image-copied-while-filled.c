// expect: device-race
// One queue fills an image while another copies it to a buffer.
#include "scene.h"

int main(void) {
    Scene s = scene_open(16 * 16, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
    cl_mem image = clCreateImage(s.rig.context, 0, &format, &shape, NULL, NULL);
    if (!image) return SKIP;
    size_t zero[3] = {0}, all[3] = {16, 16, 1}, corner[3] = {4, 4, 0}, patch[3] = {2, 2, 1};
    cl_uint colour[4] = {0};
    OK(clEnqueueFillImage(other, image, colour, corner, patch, 0, NULL, NULL));
    WHEN_FIXED(OK(clFinish(other)));
    OK(clEnqueueCopyImageToBuffer(s.queue, image, s.buffer, zero, all, 0, 0, NULL, NULL)); // <- here
    OK(clFinish(other));
    OK(clReleaseMemObject(image));
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
}
