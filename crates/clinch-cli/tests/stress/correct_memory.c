/* Correct uses of buffers, images, mappings and SVM. */
#include "scenario.h"
#include <sys/mman.h>

static cl_bitfield flags_of(cl_mem memory) {
    cl_mem_flags flags;
    OK(clGetMemObjectInfo(memory, CL_MEM_FLAGS, sizeof flags, &flags, NULL));
    return flags;
}

static void *host_pointer_of(cl_mem memory) {
    void *pointer;
    OK(clGetMemObjectInfo(memory, CL_MEM_HOST_PTR, sizeof pointer, &pointer, NULL));
    return pointer;
}

static cl_mem part_of(cl_mem parent, size_t offset, size_t size) {
    cl_buffer_region region = {offset, size};
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &err);
    OK(err);
    return part;
}

static void objects_tell_what_was_asked_for(void) {
    static int data[2 * COUNT];
    cl_mem plain = new_buffer(&rig, CL_MEM_WRITE_ONLY, 2 * BYTES, NULL), part = part_of(plain, BYTES, BYTES);
    cl_mem wrapping = new_buffer(&rig, CL_MEM_USE_HOST_PTR, sizeof data, data);
    cl_mem half = part_of(wrapping, BYTES, BYTES), parent;
    EXPECT(flags_of(plain) == CL_MEM_WRITE_ONLY && !(flags_of(part) & CL_MEM_COPY_HOST_PTR));
    EXPECT(host_pointer_of(wrapping) == data && host_pointer_of(half) == data + COUNT);

    OK(clReleaseMemObject(plain));
    OK(clGetMemObjectInfo(part, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL));
    EXPECT(parent == plain);
    OK(clRetainMemObject(parent));
    OK(clReleaseMemObject(part));
    EXPECT(flags_of(parent) == CL_MEM_WRITE_ONLY);
    OK(clReleaseMemObject(parent));

    EXPECT(!clCreateBuffer(rig.context, CL_MEM_USE_HOST_PTR, 0, data, &err) && err == CL_INVALID_BUFFER_SIZE);
    EXPECT(!clCreateBuffer(rig.context, 0, BYTES, data, &err) && err == CL_INVALID_HOST_PTR);
}

static void host_memory_by_map_read_and_write(void) {
    int *data = new_ints(2 * COUNT, 1);
    cl_mem whole = new_buffer(&rig, CL_MEM_USE_HOST_PTR, 2 * BYTES, data), half = part_of(whole, BYTES, BYTES);
    add_to(queue, half, 2, NULL, NULL);
    int *mapped = map(half, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE);
    EXPECT(mapped == data + COUNT && !all_equal(mapped, COUNT, 3));
    for (int i = 0; i < COUNT; i++) mapped[i] = 10;
    unmap(half, mapped);
    add_to(queue, half, 1, NULL, NULL);
    OK(clEnqueueReadBuffer(queue, half, CL_FALSE, 0, BYTES, mapped, 0, NULL, NULL));
    OK(clFinish(queue));
    EXPECT(!all_equal(data, COUNT, 1) && !all_equal(mapped, COUNT, 11));
    OK(clReleaseMemObject(half));

    for (int i = 0; i < COUNT; i++) data[i] = 20;
    OK(clEnqueueWriteBuffer(queue, whole, CL_TRUE, 0, BYTES, data, 0, NULL, NULL));
    EXPECT(holds(queue, whole, 20));
    OK(clReleaseMemObject(whole));
    EXPECT(!all_equal(data, COUNT, 20));
    free(data);
}

static void constant_host_memory_is_mapped(void) {
    static const _Alignas(4096) int table[COUNT] = {5};
    cl_mem buffer = new_buffer(&rig, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, BYTES, (void *)table);
    int *mapped = map(buffer, CL_TRUE, CL_MAP_READ);
    EXPECT(mapped[0] == 5);
    unmap(buffer, mapped);
}

static void mappings_feed_transfers_without_a_wait(void) {
    cl_mem from = filled(4), to = filled(0), back = filled(0);
    int *source = map(from, CL_FALSE, CL_MAP_READ), *target = map(back, CL_FALSE, CL_MAP_WRITE_INVALIDATE_REGION);
    OK(clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, BYTES, source, 0, NULL, NULL));
    unmap(from, source);
    add_to(queue, to, 1, NULL, NULL);
    OK(clEnqueueReadBuffer(queue, to, CL_FALSE, 0, BYTES, target, 0, NULL, NULL));
    unmap(back, target);
    EXPECT(holds(queue, back, 5) && holds(queue, from, 4));
}

static void commands_read_what_is_mapped_for_reading(void) {
    cl_mem from = filled(6), to = filled(0);
    int *first = map(from, CL_TRUE, CL_MAP_READ), *second = map(from, CL_TRUE, CL_MAP_READ);
    OK(clEnqueueCopyBuffer(queue, from, to, 0, 0, BYTES, 0, NULL, NULL));
    unmap(from, first);
    EXPECT(holds(queue, to, 6) && !all_equal(second, COUNT, 6));
    unmap(from, second);
    add_to(queue, from, 1, NULL, NULL);
    EXPECT(holds(queue, from, 7));
}

static void a_destination_is_still_needed_by_earlier_commands(void) {
    int *data = new_ints(COUNT, 8);
    cl_mem buffer = filled(0);
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, data, 0, NULL, NULL));
    add_to(queue, buffer, 1, NULL, NULL);
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, data, 0, NULL, NULL));
    OK(clFinish(queue));
    EXPECT(!all_equal(data, COUNT, 9));
}

static void rectangles_leave_their_gaps_alone(void) {
    int *data = new_ints(COUNT, -1);
    cl_mem buffer = filled(3), other = filled(0);
    size_t zero[3] = {0}, origin[3] = {8, 1, 1}, size[3] = {16, 3, 2};
    OK(clEnqueueReadBufferRect(queue, buffer, CL_FALSE, zero, origin, size, 0, 0, 64, 512, data, 0, NULL, NULL));
    OK(clEnqueueWriteBufferRect(queue, other, CL_FALSE, zero, origin, size, 0, 0, 64, 512, data, 0, NULL, NULL));
    OK(clEnqueueCopyBufferRect(queue, other, buffer, zero, zero, size, 0, 0, 0, 0, 0, NULL, NULL));
    EXPECT(holds(queue, buffer, 3));
    for (int i = 0; i < COUNT; i++) {
        int x = i % 16, y = i / 16 % 8, z = i / 128;
        EXPECT(data[i] == (x >= 2 && x < 6 && y >= 1 && y < 4 && z >= 1 && z < 3 ? 3 : -1));
    }
}

static void images_of_every_type(void) {
    static const struct { cl_mem_object_type type; size_t size[3], row, slice; } kinds[] = {
        {CL_MEM_OBJECT_IMAGE1D, {8, 1, 1}, 0, 0},     {CL_MEM_OBJECT_IMAGE1D_ARRAY, {8, 3, 1}, 64, 64},
        {CL_MEM_OBJECT_IMAGE2D, {8, 4, 1}, 64, 0},    {CL_MEM_OBJECT_IMAGE2D_ARRAY, {8, 4, 3}, 64, 512},
        {CL_MEM_OBJECT_IMAGE3D, {8, 4, 3}, 64, 512},
    };
    for (int k = 0; k < 10; k++) {
        const size_t *size = kinds[k / 2].size, zero[3] = {0}, pixels = size[0] * size[1] * size[2];
        int wraps = k % 2, list = kinds[k / 2].type == CL_MEM_OBJECT_IMAGE1D_ARRAY, *host = new_ints(COUNT, -1);
        cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
        cl_image_desc desc = {kinds[k / 2].type, size[0], size[1], size[2], list ? size[1] : size[2],
                              wraps * kinds[k / 2].row, wraps * kinds[k / 2].slice};
        cl_mem image = clCreateImage(rig.context, wraps * CL_MEM_USE_HOST_PTR, &format, &desc, wraps ? host : NULL, &err);
        OK(err);
        cl_uint colour[4] = {7, 0, 0, 0};
        OK(clEnqueueFillImage(queue, image, colour, zero, size, 0, NULL, NULL));
        size_t row = 0, slice = 0;
        char *mapped = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, zero, size, &row, &slice,
                                         0, NULL, NULL, &err);
        OK(err);
        EXPECT(!wraps || mapped == (char *)host);
        for (size_t i = 0; i < pixels; i++) {
            size_t y = i / size[0] % size[1], z = i / size[0] / size[1];
            int *pixel = (int *)(mapped + y * (list ? slice : row) + z * slice) + i % size[0];
            EXPECT(*pixel == 7);
            *pixel = 9;
        }
        unmap(image, mapped);
        int *read = new_ints(COUNT, -1), copied[COUNT];
        cl_mem buffer = filled(0);
        OK(clEnqueueReadImage(queue, image, CL_FALSE, zero, size, 0, 0, read, 0, NULL, NULL));
        OK(clEnqueueWriteImage(queue, image, CL_FALSE, zero, size, 0, 0, read, 0, NULL, NULL));
        OK(clEnqueueCopyImageToBuffer(queue, image, buffer, zero, size, 0, 0, NULL, NULL));
        OK(clEnqueueCopyBufferToImage(queue, buffer, image, 0, zero, size, 0, NULL, NULL));
        OK(clReleaseMemObject(image));
        OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, copied, 0, NULL, NULL));
        EXPECT(!all_equal(read, pixels, 9) && read[pixels] == -1 && !all_equal(copied, pixels, 9) && host[8] == -1);
    }
}

static void arguments_are_released_after_the_launch(void) {
    const char *source = "kernel void sample(read_only image2d_t image, sampler_t how, global int *out) {"
                         "  out[get_global_id(0)] = read_imageui(image, how, (int2)(9, 9)).x; }";
    cl_program program = clCreateProgramWithSource(rig.context, 1, &source, NULL, &err);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel;
    OK(clCreateKernelsInProgram(program, 1, &kernel, NULL));
    int pixel = 42;
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_mem image = clCreateImage2D(rig.context, CL_MEM_COPY_HOST_PTR, &format, 1, 1, 0, &pixel, &err), out = filled(0);
    cl_sampler sampler = clCreateSampler(rig.context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, &err);
    ARG(kernel, 0, image);
    ARG(kernel, 1, sampler);
    ARG(kernel, 2, out);
    size_t items = COUNT;
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    OK(clReleaseSampler(sampler));
    OK(clReleaseMemObject(image));
    OK(clReleaseKernel(kernel));
    OK(clReleaseProgram(program));
    EXPECT(holds(queue, out, 42));
}

static void migration_keeps_contents(void) {
    cl_mem buffer = filled(1);
    int two = 2;
    OK(clEnqueueMigrateMemObjects(queue, 1, &buffer, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL));
    EXPECT(holds(queue, buffer, 1));
    OK(clEnqueueMigrateMemObjects(queue, 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL));
    OK(clEnqueueFillBuffer(queue, buffer, &two, sizeof two, 0, BYTES, 0, NULL, NULL));
    two = 0;
    EXPECT(holds(queue, buffer, 2));
}

static void CL_CALLBACK free_each(cl_command_queue on, cl_uint count, void **pointers, void *done) {
    for (cl_uint i = 0; i < count; i++) clSVMFree(rig.context, pointers[i]);
    sem_post(done);
}

static void shared_virtual_memory(void) {
    if (!device_bits(CL_DEVICE_SVM_CAPABILITIES)) return;
    int *shared = clSVMAlloc(rig.context, CL_MEM_READ_WRITE, BYTES, 0), *copy = clSVMAlloc(rig.context, 0, BYTES, 0);
    int one = 1, result[COUNT];
    size_t items = COUNT;
    OK(clEnqueueSVMMemFill(queue, shared, &one, sizeof one, BYTES, 0, NULL, NULL));
    OK(clSetKernelArgSVMPointer(add, 0, shared));
    ARG(add, 1, one);
    OK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 0, NULL, NULL));
    OK(clEnqueueSVMMemcpy(queue, CL_FALSE, copy, shared, BYTES, 0, NULL, NULL));
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, copy, BYTES, 0, NULL, NULL));
    EXPECT(!all_equal(copy, COUNT, 2));
    OK(clEnqueueSVMUnmap(queue, copy, 0, NULL, NULL));
    OK(clEnqueueSVMMemcpy(queue, CL_FALSE, result, shared, BYTES, 0, NULL, NULL));
    static sem_t done;
    sem_init(&done, 0, 0);
    OK(clEnqueueSVMFree(queue, 1, (void **)&shared, free_each, &done, 0, NULL, NULL));
    OK(clEnqueueSVMFree(queue, 1, (void **)&copy, NULL, NULL, 0, NULL, NULL));
    OK(clFinish(queue));
    sem_wait(&done);
    EXPECT(!all_equal(result, COUNT, 2));
}

static sem_t deleted;

static void CL_CALLBACK give_back(cl_mem memory, void *data) {
    munmap(data, BYTES);
    sem_post(&deleted);
}

static void the_destructor_frees_host_memory(void) {
    sem_init(&deleted, 0, 0);
    int *data = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cl_mem buffer = new_buffer(&rig, CL_MEM_USE_HOST_PTR, BYTES, data), copy = filled(7);
    OK(clSetMemObjectDestructorCallback(buffer, give_back, data));
    OK(clEnqueueCopyBuffer(queue, buffer, copy, 0, 0, BYTES, 0, NULL, NULL));
    OK(clReleaseMemObject(buffer));
    OK(clFlush(queue));
    sem_wait(&deleted);
    EXPECT(holds(queue, copy, 0));
}

SCENARIOS(S(objects_tell_what_was_asked_for), S(host_memory_by_map_read_and_write),
          S(constant_host_memory_is_mapped), S(mappings_feed_transfers_without_a_wait),
          S(commands_read_what_is_mapped_for_reading), S(a_destination_is_still_needed_by_earlier_commands),
          S(rectangles_leave_their_gaps_alone), S(images_of_every_type), S(arguments_are_released_after_the_launch),
          S(migration_keeps_contents), S(shared_virtual_memory), S(the_destructor_frees_host_memory))
