/* Bad pointers, numbers and handles give the right code and a message that says what is wrong. */

#include <clinch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int failures;

static void judge(int line, clinch_status status, clinch_status expected, const char *words) {
    if (status == expected && (status == CLINCH_OK || strstr(clinch_error_message(), words))) return;
    fprintf(stderr, "line %d: status %d, not %d with \"%s\": %s\n", line, status, expected, words,
            clinch_error_message());
    failures++;
}

#define OK(call) judge(__LINE__, call, CLINCH_OK, "")
#define FAILS(call, code, words) judge(__LINE__, call, CLINCH_ERROR_##code, words)
#define EXPECT(condition) judge(__LINE__, (condition) ? CLINCH_OK : -1, CLINCH_OK, #condition)

static void handles(clinch_context context) {
    clinch_buffer buffer, second = {77};
    OK(clinch_buffer_create(context, 4, sizeof(int), &buffer));
    FAILS(clinch_context_finish((clinch_context){0}), HANDLE, "for a context is null");
    FAILS(clinch_context_finish((clinch_context){buffer.id}), HANDLE, "is that of a buffer; pass a context");
    FAILS(clinch_buffer_create((clinch_context){0xdeadbeefdeadbeef}, 1, 1, &second), HANDLE, "no handle of clinch's");
    EXPECT(second.id == 0);
    FAILS(clinch_mirror_resize((clinch_mirror){buffer.id}, 1), HANDLE, "pass a mirror");
    OK(clinch_release(buffer.id));
    OK(clinch_buffer_create(context, 4, sizeof(int), &second));
    FAILS(clinch_release(buffer.id), HANDLE, "for a buffer was released");
    FAILS(clinch_release(0), HANDLE, "is null");
    OK(clinch_release(second.id));
}

static void values(clinch_context context) {
    clinch_context other;
    clinch_buffer buffer;
    clinch_device device;
    clinch_image image;
    clinch_host host;
    uint64_t number;
    size_t index, sides[] = {4, 4, 4, 4};
    FAILS(clinch_buffer_create(context, 1, 1, NULL), INVALID, "`buffer` is NULL");
    FAILS(clinch_buffer_create(context, 1, 0, &buffer), INVALID, "size of an element is 0");
    FAILS(clinch_buffer_create(context, SIZE_MAX, 2, &buffer), SIZE, "fit nowhere");
    FAILS(clinch_buffer_create(context, SIZE_MAX / 4, 1, &buffer), FULL, "full");
    FAILS(clinch_host_allocate(SIZE_MAX, &host), FULL, "no room");
    FAILS(clinch_device_at(1000, &device), INVALID, "no device 1000");
    FAILS(clinch_device_find("no such thing", &device), NO_DEVICE, "no such thing");
    FAILS(clinch_context_counter(context, 99, &number), INVALID, "CLINCH_COUNTER_");
    FAILS(clinch_image_create(context, sides, 4, CLINCH_CHANNEL_U8, 4, 0, &image), INVALID, "1 to 3 dimensions");
    FAILS(clinch_image_create(context, sides, 2, CLINCH_CHANNEL_U8, 3, 0, &image), INVALID, "3 channels");
    FAILS(clinch_future_first(NULL, 0, &index), INVALID, "no future");
    FAILS(clinch_context_adopt(NULL, NULL, NULL, &other), INVALID, "`cl_context` is NULL");

    /* A program that was built against a later header may pass more, as long as it asks for nothing new. */
    struct {
        clinch_options known;
        uint64_t newer;
    } options = {{0}, 0};
    FAILS(clinch_context_open(&options.known, &other), INVALID, "set it to sizeof");
    options.known.size = sizeof options;
    OK(clinch_context_open(&options.known, &other));
    OK(clinch_release(other.id));
    options.newer = 1;
    FAILS(clinch_context_open(&options.known, &other), INVALID, "unknown to this version");
}

static size_t touch_memory(void *data, const clinch_grid *grid, const clinch_summary *arguments) {
    size_t count;
    FAILS(clinch_range_count(clinch_buffer_all(*(clinch_buffer *)data), &count), BUSY, "rule or a borrower");
    return arguments[0].count == grid->global[0] ? grid->global[0] : CLINCH_REFUSE;
}

static void kernels(clinch_context context) {
    clinch_program program;
    clinch_kernel kernel;
    clinch_buffer buffer, wide;
    const int amount = 1;
    FAILS(clinch_program_build(context, NULL, NULL, &program), INVALID, "`source` is NULL");
    FAILS(clinch_program_build(context, "\xff", NULL, &program), INVALID, "not UTF-8");
    FAILS(clinch_program_build(context, "kernel void f() { oops; }", NULL, &program), BUILD, "oops");
    OK(clinch_program_build(context, "kernel void add(global int *x, int by) { x[get_global_id(0)] += by; }", NULL,
                            &program));
    clinch_parameter parameters[] = {{CLINCH_ROLE_IN_OUT, 4, "float"}, {CLINCH_ROLE_VALUE, 4, NULL}};
    FAILS(clinch_kernel_declare(program, "sub", NULL, 0, &kernel), SIGNATURE, "choose one of");
    FAILS(clinch_kernel_declare(program, "add", parameters, 2, &kernel), SIGNATURE, "`x`");
    parameters[0].type_name = "long";
    FAILS(clinch_kernel_declare(program, "add", parameters, 2, &kernel), INVALID, "no built-in type of 4 bytes");
    OK(clinch_kernel_declare(program, "add", NULL, 0, &kernel));
    OK(clinch_buffer_create(context, 4, sizeof(int), &buffer));
    OK(clinch_buffer_create(context, 4, sizeof(double), &wide));

    clinch_arg arguments[] = {clinch_arg_memory(clinch_buffer_all(wide)), clinch_arg_value(&amount, sizeof amount)};
    FAILS(clinch_launch(kernel, clinch_grid_1d(4), arguments, 2, NULL), SIGNATURE, "elements of 8 bytes");
    arguments[0] = clinch_arg_memory(clinch_buffer_all(buffer));
    FAILS(clinch_launch(kernel, clinch_grid_1d(4), arguments, 1, NULL), SIGNATURE, "has 2 parameters");
    FAILS(clinch_launch(kernel, clinch_grid_1d(4), NULL, 2, NULL), INVALID, "`arguments` is NULL");
    FAILS(clinch_launch(kernel, (clinch_grid){0}, arguments, 2, NULL), INVALID, "0 dimensions");
    FAILS(clinch_launch(kernel, clinch_grid_1d(5), arguments, 2, NULL), SIZE, "needs 5 elements");
    const clinch_arg twice[] = {arguments[0], arguments[0]}, null[] = {arguments[0], clinch_arg_null()};
    FAILS(clinch_launch(kernel, clinch_grid_1d(4), twice, 2, NULL), SIGNATURE, "by value, and was given a buffer;");
    FAILS(clinch_launch(kernel, clinch_grid_1d(4), null, 2, NULL), SIGNATURE, "was given a null pointer");
    OK(clinch_kernel_extent(kernel, "x", touch_memory, &buffer, NULL));
    FAILS(clinch_launch(kernel, clinch_grid_1d(3), arguments, 2, NULL), SIZE, "no extent");
    OK(clinch_launch(kernel, clinch_grid_1d(4), arguments, 2, NULL));

    const uint64_t all[] = {program.id, kernel.id, buffer.id, wide.id};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) OK(clinch_release(all[i]));
}

/* It needs the turn that the refused upload had, so it must not be called before that has ended. */
static void resize_on_free(void *data) { OK(clinch_mirror_resize(*(clinch_mirror *)data, 9)); }

static void ownership(clinch_context context) {
    clinch_mirror mirror;
    clinch_host host;
    clinch_guard guard;
    void *data;
    size_t count;
    int element = 5;
    OK(clinch_mirror_create(context, sizeof(int), &mirror));
    OK(clinch_host_adopt(&element, sizeof element, &mirror, resize_on_free, &host));
    FAILS(clinch_upload(clinch_mirror_all(mirror), host, NULL), SIZE, "make them agree");
    FAILS(clinch_release(host.id), HANDLE, "handed over");

    OK(clinch_guard_open(clinch_mirror_all(mirror), CLINCH_EDIT, &guard, &data, &count));
    EXPECT(count == 9);
    FAILS(clinch_mirror_append(mirror, &element, sizeof element), BUSY, "release the guard first");
    OK(clinch_release(mirror.id));
    memset(data, 1, count * sizeof(int));
    OK(clinch_release(guard.id));
}

int main(void) {
    clinch_context context;
    EXPECT(clinch_version() == 1000 * CLINCH_VERSION_MAJOR + CLINCH_VERSION_MINOR);
    OK(clinch_context_open(NULL, &context));
    handles(context);
    values(context);
    kernels(context);
    ownership(context);
    OK(clinch_release(context.id));
    EXPECT(clinch_live_handles() == 0);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
