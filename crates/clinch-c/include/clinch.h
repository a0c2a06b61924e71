/* clinch: OpenCL with no queues, events, flushes or wait lists.
 *
 * Results are those of running the calls one by one, yet calls return at once and commands overlap.
 *
 * - A function gives CLINCH_OK or an error, and clinch_error_message() then has the text.
 * - An object is named by a handle, a struct with one number. Release it once, with clinch_release(handle.id), at any
 *   time. A null, released or wrong handle gives an error. A call that fails sets its new handles to null.
 * - No call keeps a bare pointer. Data is copied, or handed over as a clinch_host.
 * - Any thread may make any call. Calls that conflict on one buffer, mirror or image take turns.
 * - A `future` parameter that receives a result may be NULL, and the command still runs.
 * - A function that the program passes must return: it may not throw or use longjmp.
 *
 * This file is generated from the source of the crate clinch-c. */

#ifndef CLINCH_H
#define CLINCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The version of this interface. The major number changes only if programs must be rebuilt, and is in the shared
// library's name.
#define CLINCH_VERSION_MAJOR 1

// It grows when functions or constants are added.
#define CLINCH_VERSION_MINOR 0

// For `clinch_device_text`: its name.
#define CLINCH_DEVICE_NAME 0

// The name of its platform.
#define CLINCH_DEVICE_PLATFORM 1

// The version of its driver.
#define CLINCH_DEVICE_DRIVER_VERSION 2

// The names of its extensions, with spaces between.
#define CLINCH_DEVICE_EXTENSIONS 3

// For `clinch_device_number`: 1 for a GPU, and 0 otherwise.
#define CLINCH_DEVICE_IS_GPU 100

// The number of its compute units.
#define CLINCH_DEVICE_COMPUTE_UNITS 101

// Its global memory, in bytes.
#define CLINCH_DEVICE_MEMORY 102

// Its largest buffer, in bytes.
#define CLINCH_DEVICE_MAX_BUFFER_SIZE 103

// The local memory of one work group, in bytes.
#define CLINCH_DEVICE_LOCAL_MEMORY 104

// A range that is lent starts at a multiple of this many bytes.
#define CLINCH_DEVICE_ALIGNMENT 105

// 1 if it works in the host's own memory.
#define CLINCH_DEVICE_SHARES_HOST_MEMORY 106

// 1 if it has images.
#define CLINCH_DEVICE_HAS_IMAGES 107

// A flag of `clinch_options`: tests each launch against its declaration, slowly. `CLINCH_CHECKED=1` does the same.
#define CLINCH_OPTION_CHECKED 1

// Treats a device that shares the host's memory like one that does not, to try a discrete GPU's paths.
#define CLINCH_OPTION_SEPARATE_MEMORY 2

// Builds every program from source.
#define CLINCH_OPTION_NO_CACHE 4

// For `clinch_context_counter`: bytes moved from the host to the device.
#define CLINCH_COUNTER_BYTES_UPLOADED 0

// Bytes moved from the device to the host.
#define CLINCH_COUNTER_BYTES_DOWNLOADED 1

// Device memory that is held now, the pool's included.
#define CLINCH_COUNTER_DEVICE_BYTES 2

// Pinned host memory that is held now, the pool's included.
#define CLINCH_COUNTER_PINNED_BYTES 3

// Commands that are not yet known to be done.
#define CLINCH_COUNTER_COMMANDS_IN_FLIGHT 4

// The type of an image's channels: 8-bit unsigned integers.
#define CLINCH_CHANNEL_U8 1

// 16-bit unsigned integers.
#define CLINCH_CHANNEL_U16 2

// 32-bit unsigned integers.
#define CLINCH_CHANNEL_U32 3

// 8-bit signed integers.
#define CLINCH_CHANNEL_I8 4

// 16-bit signed integers.
#define CLINCH_CHANNEL_I16 5

// 32-bit signed integers.
#define CLINCH_CHANNEL_I32 6

// 32-bit floats.
#define CLINCH_CHANNEL_F32 7

// A flag of an image: kernels see its 8- or 16-bit integers as floats from 0 (or -1) to 1, through `read_imagef`.
#define CLINCH_IMAGE_NORMALIZED 1

// It is an array of images, whose last dimension counts its layers.
#define CLINCH_IMAGE_ARRAY 2

// A flag of a sampler: it interpolates between pixels, instead of taking the nearest.
#define CLINCH_SAMPLER_LINEAR 1

// Its coordinates run from 0 to 1 across the image, instead of counting pixels.
#define CLINCH_SAMPLER_NORMALIZED 2

// What a read outside an image gives: the nearest pixel of the edge.
#define CLINCH_EDGE_CLAMP 0

// Zeros.
#define CLINCH_EDGE_BORDER 1

// The image again. This needs normalized coordinates.
#define CLINCH_EDGE_REPEAT 2

// The image again, flipped each time. This needs normalized coordinates.
#define CLINCH_EDGE_REFLECT 3

// As the `count` of a range: all the elements from its start on.
#define CLINCH_REST SIZE_MAX

// For a guard or a loan: the memory is only read.
#define CLINCH_READ 1

// The memory is read and changed.
#define CLINCH_EDIT 2

// The role of a kernel's parameter: a pointer to `const`.
#define CLINCH_ROLE_IN 1

// A pointer through which the kernel writes all of its extent, and reads nothing first.
#define CLINCH_ROLE_OUT 2

// A pointer through which the kernel reads and writes.
#define CLINCH_ROLE_IN_OUT 3

// A pointer that lacks `const`, through which the kernel only reads.
#define CLINCH_ROLE_ASSUME_IN 4

// A pointer to local memory.
#define CLINCH_ROLE_LOCAL 5

// A scalar, vector or struct.
#define CLINCH_ROLE_VALUE 6

// A `sampler_t`.
#define CLINCH_ROLE_SAMPLER 7

// A `read_only` image.
#define CLINCH_ROLE_IN_IMAGE 8

// A `write_only` image.
#define CLINCH_ROLE_OUT_IMAGE 9

// A `read_write` image.
#define CLINCH_ROLE_IN_OUT_IMAGE 10

// A `read_only` array of images.
#define CLINCH_ROLE_IN_IMAGE_ARRAY 11

// A `write_only` array of images.
#define CLINCH_ROLE_OUT_IMAGE_ARRAY 12

// A `read_write` array of images.
#define CLINCH_ROLE_IN_OUT_IMAGE_ARRAY 13

// From a rule: the launch is refused.
#define CLINCH_REFUSE SIZE_MAX

// The kind of a `clinch_arg`: a range of a buffer, or all of a mirror or an image.
#define CLINCH_ARG_MEMORY 1

// A value.
#define CLINCH_ARG_VALUE 2

// Local memory.
#define CLINCH_ARG_LOCAL 3

// A sampler.
#define CLINCH_ARG_SAMPLER 4

// A null pointer.
#define CLINCH_ARG_NULL 5

// What a `cl_command_queue` points to.
typedef struct _cl_command_queue _cl_command_queue;

// What a `cl_context` points to. With these, the header needs none of OpenCL's.
typedef struct _cl_context _cl_context;

// What a `cl_device_id` points to.
typedef struct _cl_device_id _cl_device_id;

// What a `cl_event` points to.
typedef struct _cl_event _cl_event;

// What a `cl_mem` points to.
typedef struct _cl_mem _cl_mem;

// `CLINCH_OK`, or one of the `CLINCH_ERROR_` codes. Later versions may add codes.
typedef int32_t clinch_status;

// An OpenCL device.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_device;

// Settings for a context. A field that is 0 has its default. Later versions may add fields at the end.
typedef struct {
    // `sizeof(clinch_options)`, which tells the library how many fields the program knows.
    uint64_t size;
    // The default is what `clinch_device_find` gives for NULL.
    clinch_device device;
    // Any of the `CLINCH_OPTION_` flags.
    uint64_t flags;
    // How many commands may be in flight before a call waits. The default is 4096.
    uint64_t max_commands_in_flight;
    // How much host memory transfers in flight may use before a call waits. The default is 1 GiB.
    uint64_t max_bytes_in_flight;
    // How much device memory the context may hold. The default is all of it.
    uint64_t memory_limit;
} clinch_options;

// An open device. Its other objects keep it open, and releasing the last of them waits for the work in flight.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_context;

// A compute lane. Kernels on different lanes can run side by side.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_lane;

// Elements in device memory.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_buffer;

// Host memory that clinch owns, so that a command can take it along.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_host;

// The result of a command. Releasing it neither blocks nor cancels anything.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_future;

// Elements of a buffer, a mirror or an image. It owns nothing, and is checked whenever it is used. Commands take all of
// a mirror or an image, and any range of a buffer.
typedef struct {
    // The `id` of the memory's handle.
    uint64_t id;
    // The index of its first element.
    size_t start;
    // The number of its elements, or `CLINCH_REST`.
    size_t count;
} clinch_range;

// Frees `data`. It is called exactly once, also if the call that took it fails. That may be on another thread, and it
// may call clinch.
typedef void (*clinch_free)(void *data);

// Pixels in one to three dimensions.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_image;

// How a kernel reads between and beyond an image's pixels.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_sampler;

// A growable vector that both the host and kernels use.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_mirror;

// The host's access to a range of a buffer or a mirror. Releasing it ends the access.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_guard;

// A built program.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_program;

// What a kernel does with one parameter.
typedef struct {
    // One of the `CLINCH_ROLE_` constants.
    uint32_t role;
    // The bytes of one element or of the value. For an image it is the number of dimensions, layers included.
    size_t size;
    // The built-in type of OpenCL C, such as "float4". With NULL, only the size is compared with the kernel's.
    const char *type_name;
} clinch_parameter;

// A kernel with its declaration.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_kernel;

// The work items of a launch. The global size is never rounded up, so a local size must divide it.
typedef struct {
    // From 1 to 3. Only so many entries of each array count.
    size_t dimensions;
    // The number of work items along each dimension.
    size_t global[3];
    // The size of a work group. With zeros, any size will do.
    size_t local[3];
    // The first work item's id.
    size_t offset[3];
} clinch_grid;

// What a rule learns of one argument.
typedef struct {
    // The number of its elements or pixels.
    size_t count;
    // The bytes of a value, or NULL. They may be misaligned, so read them with `memcpy`.
    const void *value;
} clinch_summary;

// Judges a launch by its grid and a summary of each argument. Any thread that launches the kernel calls it.
typedef size_t (*clinch_rule)(void *data, const clinch_grid *grid, const clinch_summary *arguments);

// One argument of a launch, from one of the `clinch_arg_` functions.
typedef struct {
    // One of the `CLINCH_ARG_` constants.
    uint32_t kind;
    // The memory. For a sampler, only its `id` counts.
    clinch_range range;
    // The value, which is copied by the launch.
    const void *value;
    // The bytes of the value, or the number of elements of local memory.
    size_t size;
} clinch_arg;

// Is told how a command has ended. It gives NULL, or the text of a problem of its own, which is copied at once.
typedef const char *(*clinch_callback)(void *data, clinch_status status);

// Holds commands back until the program opens it. Releasing it unopened fails them.
typedef struct {
    // 0 is the null handle.
    uint64_t id;
} clinch_gate;

// Memory to lend, and what the borrower may do with it.
typedef struct {
    // It must start at a multiple of `CLINCH_DEVICE_ALIGNMENT` bytes.
    clinch_range range;
    // `CLINCH_READ` or `CLINCH_EDIT`.
    uint32_t access;
} clinch_loan;

// The handles that are lent beside the memory. They stay clinch's. Later versions may add fields at the end.
typedef struct {
    // The `cl_context`.
    _cl_context *context;
    // The `cl_device_id`.
    _cl_device_id *device;
    // The in-order `cl_command_queue` for the borrower's commands.
    _cl_command_queue *queue;
} clinch_handles;

// Gets a `cl_mem` for each loan, which starts at the loan's first element, or is NULL if there is none.
typedef void (*clinch_borrower)(void *data, const clinch_handles *handles, _cl_mem *const *memory);

// The call succeeded.
#define CLINCH_OK 0

// A handle is null, released, or of another kind.
#define CLINCH_ERROR_HANDLE 1

// A pointer is null, or a value makes no sense.
#define CLINCH_ERROR_INVALID 2

// The memory is held by an open guard, or the call came from a function that may not use memory.
#define CLINCH_ERROR_BUSY 3

// There is no OpenCL loader, or no such device.
#define CLINCH_ERROR_NO_DEVICE 4

// A program did not compile. The message has the compiler's log.
#define CLINCH_ERROR_BUILD 5

// There is no such kernel, or its parameters are not those that were declared or passed.
#define CLINCH_ERROR_SIGNATURE 6

// A range is outside its memory, two sizes differ, or an argument is smaller than its extent.
#define CLINCH_ERROR_SIZE 7

// An object belongs to another context.
#define CLINCH_ERROR_WRONG_CONTEXT 8

// The device or the host has no room.
#define CLINCH_ERROR_FULL 9

// The device lacks a feature.
#define CLINCH_ERROR_UNSUPPORTED 10

// The call would wait for work behind a closed gate.
#define CLINCH_ERROR_WOULD_DEADLOCK 11

// A command failed on the device, and the context is lost.
#define CLINCH_ERROR_DEVICE_LOST 12

// Work on the host failed: a gate was never opened, or a function of the program's reported a problem.
#define CLINCH_ERROR_HOST 13

// An earlier command failed, and this one needs its result.
#define CLINCH_ERROR_DEPENDENCY 14

// The driver refused a call, or the process was forked after it had used OpenCL.
#define CLINCH_ERROR_DRIVER 15

// In checked mode, a kernel broke its declaration.
#define CLINCH_ERROR_BREACH 16

// A fault in clinch itself.
#define CLINCH_ERROR_INTERNAL 17

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library that is loaded: 1000 times the major number, plus the minor one.
uint32_t clinch_version(void);

// The cause of this thread's latest error, and what to do about it. The text is valid until the thread's next error.
const char *clinch_error_message(void);

// Releases a handle of any kind, given by its `id`. Commands in flight keep what they need.
clinch_status clinch_release(uint64_t id);

// How many handles in the process have not been released, for finding leaks.
size_t clinch_live_handles(void);

// The number of devices with OpenCL 1.2 or later.
clinch_status clinch_device_count(size_t *count);

// The device with this index, from 0.
clinch_status clinch_device_at(size_t index, clinch_device *device);

// The best device whose name or platform contains `wanted`, in any letter case. With NULL it is the one that the
// variable `CLINCH_DEVICE` names, or else the one that is likely to be fastest.
clinch_status clinch_device_find(const char *wanted, clinch_device *device);

// One of a device's texts, which is valid until the handle is released.
clinch_status clinch_device_text(clinch_device device, uint32_t query, const char **text);

// One of a device's numbers.
clinch_status clinch_device_number(clinch_device device, uint32_t query, uint64_t *number);

// Opens a device. `options` may be NULL.
clinch_status clinch_context_open(const clinch_options *options, clinch_context *context);

// A new handle for the context's device.
clinch_status clinch_context_device(clinch_context context, clinch_device *device);

// Waits for everything submitted so far, and reports the oldest failure that nothing else has.
clinch_status clinch_context_finish(clinch_context context);

// Gives the memory that waits in the context's pools back to the driver.
clinch_status clinch_context_trim(clinch_context context);

// One of the context's counters. A command is counted when it reaches the driver, so finish first for exact figures.
clinch_status clinch_context_counter(clinch_context context, uint32_t counter, uint64_t *value);

// Another compute lane, for `clinch_kernel_on`. Results are still those of program order.
clinch_status clinch_lane_create(clinch_context context, clinch_lane *lane);

// A buffer of `count` elements that read as zeros. They are really zeroed only where nothing else sets them first.
clinch_status clinch_buffer_create(clinch_context context, size_t count, size_t element_size, clinch_buffer *buffer);

// A new buffer with the elements of `host`, which is handed over as for `clinch_upload`.
clinch_status clinch_buffer_upload(clinch_context context,
                                   clinch_host host,
                                   size_t element_size,
                                   clinch_buffer *buffer,
                                   clinch_future *future);

// All of a buffer.
clinch_range clinch_buffer_all(clinch_buffer buffer);

// `count` elements of a buffer, from index `start` on.
clinch_range clinch_buffer_range(clinch_buffer buffer, size_t start, size_t count);

// `size` zeroed bytes of ordinary memory.
clinch_status clinch_host_allocate(size_t size, clinch_host *host);

// `size` zeroed bytes that the context's device reaches directly. Getting them is slow, so keep them for many transfers.
clinch_status clinch_host_pinned(clinch_context context,
                                 size_t size,
                                 clinch_host *host);

// Takes over `size` bytes of the program's at `data`, with no copy. `free(owner)` is called once nothing uses them. For
// memory from `malloc`, pass `data` as the owner and C's `free`. Without a function the bytes must outlive all uses.
clinch_status clinch_host_adopt(void *data, size_t size, void *owner, clinch_free free, clinch_host *host);

// Where the bytes are, and how many. The program may use them until it releases the handle or hands it over.
clinch_status clinch_host_data(clinch_host host, void **data, size_t *size);

// The `owner` that was given to `clinch_host_adopt`, or NULL for other memory.
clinch_status clinch_host_owner(clinch_host host, void **owner);

// An image whose pixels read as zeros. `size` has its `dimensions` sides, a pixel has 1, 2 or 4 `channels` of the
// `CLINCH_CHANNEL_` type, and `flags` are any of the `CLINCH_IMAGE_` ones. On the host the pixels lie row after row.
clinch_status clinch_image_create(clinch_context context,
                                  const size_t *size,
                                  size_t dimensions,
                                  uint32_t channel_type,
                                  uint32_t channels,
                                  uint32_t flags,
                                  clinch_image *image);

// All of an image, with pixels as its elements.
clinch_range clinch_image_all(clinch_image image);

// A sampler with any of the `CLINCH_SAMPLER_` flags, and one of the `CLINCH_EDGE_` constants.
clinch_status clinch_sampler_create(clinch_context context, uint32_t flags, uint32_t edge, clinch_sampler *sampler);

// The number of elements or pixels in a range.
clinch_status clinch_range_count(clinch_range range, size_t *count);

// An empty mirror. Kernels take it like a buffer, and the host reads and edits it through `clinch_guard_open`. Only
// what the host changed is uploaded, and only what it looks at is downloaded.
clinch_status clinch_mirror_create(clinch_context context, size_t element_size, clinch_mirror *mirror);

// Appends a copy of the elements in `size` bytes.
clinch_status clinch_mirror_append(clinch_mirror mirror, const void *data, size_t size);

// Keeps the first `count` elements, or appends zeros until there are that many.
clinch_status clinch_mirror_resize(clinch_mirror mirror, size_t count);

// All the elements that a mirror has when the range is used.
clinch_range clinch_mirror_all(clinch_mirror mirror);

// `count` elements of a mirror, from index `start` on, for a guard.
clinch_range clinch_mirror_range(clinch_mirror mirror, size_t start, size_t count);

// Uploads `size` bytes, which must be the size of the range. `data` is free again when the call returns: a little is
// copied, and for more the call blocks.
clinch_status clinch_write(clinch_range target, const void *data, size_t size);

// Downloads `size` bytes, which must be the size of the range, and blocks until they are there.
clinch_status clinch_read(clinch_range source, void *data, size_t size);

// Starts uploading `host`, which must have the size of the range, and returns at once. The handle is handed over,
// also if the call fails. `clinch_future_take` gives the memory back, and otherwise it is freed after the upload.
clinch_status clinch_upload(clinch_range target, clinch_host host, clinch_future *future);

// Starts downloading into `host`, which is handed over as for `clinch_upload`, and returns at once. With the null
// handle, new memory is allocated. `clinch_future_take` gives the memory.
clinch_status clinch_download(clinch_range source, clinch_host host, clinch_future *future);

// Sets every element of a buffer's range, or of an image, to `value`, which has the `size` of one.
clinch_status clinch_fill(clinch_range target, const void *value, size_t size, clinch_future *future);

// Copies to a buffer from any memory, or from a buffer to an image. The two ranges must have the same size in bytes.
// Ranges of one buffer may overlap, and two buffers may be of different contexts.
clinch_status clinch_copy(clinch_range target, clinch_range source, clinch_future *future);

// Holds every later command on a buffer or an image back until `future` is done, which may be of any context. If that
// fails, they do too.
clinch_status clinch_hold_until(clinch_range target, clinch_future future);

// Waits for earlier commands, and gives the address and the number of a range's elements, which are valid until the
// guard is released. Meanwhile a call that would change the memory gives `CLINCH_ERROR_BUSY`, and with `CLINCH_EDIT` so
// does one that would read it. The memory's own handle may be released first.
clinch_status clinch_guard_open(clinch_range range, uint32_t access, clinch_guard *guard, void **data, size_t *count);

// Builds OpenCL C source, or loads an earlier build from the disk cache. `options` are the compiler's, or NULL.
clinch_status clinch_program_build(clinch_context context,
                                   const char *source,
                                   const char *options,
                                   clinch_program *program);

// What the compiler said, such as warnings. The text is valid until the handle is released.
clinch_status clinch_program_log(clinch_program program, const char **log);

// Declares a kernel with `count` parameters, which are compared with the driver's information. With NULL they are taken
// from there: a pointer to `const` is read, and any other is read and written.
//
// Device code can write anywhere, so this is where you vouch for it. In every launch that the declaration admits, the
// kernel must keep to its roles, have no data race, and stay within each argument's extent. That is one element for each
// work item, unless `clinch_kernel_extent` says otherwise.
clinch_status clinch_kernel_declare(clinch_program program,
                                    const char *name,
                                    const clinch_parameter *parameters,
                                    size_t count,
                                    clinch_kernel *kernel);

// Replaces the extent of the parameter with this name. `rule` gives the number of its elements that a launch uses, or
// `CLINCH_REFUSE`. `free` may be NULL.
clinch_status clinch_kernel_extent(clinch_kernel kernel,
                                   const char *parameter,
                                   clinch_rule rule,
                                   void *data,
                                   clinch_free free);

// Admits only launches for which `rule` gives neither 0 nor `CLINCH_REFUSE`. The error for any other says that the kernel
// needs `wanted`.
clinch_status clinch_kernel_require(clinch_kernel kernel,
                                    const char *wanted,
                                    clinch_rule rule,
                                    void *data,
                                    clinch_free free);

// Admits only launches in this many dimensions, and with no offset.
clinch_status clinch_kernel_dimensions(clinch_kernel kernel, size_t dimensions);

// Admits `clinch_arg_null` for this parameter. You vouch that the kernel copes with a null pointer there.
clinch_status clinch_kernel_optional(clinch_kernel kernel, const char *parameter);

// Admits the same range for both of these parameters, though one is written. You vouch that this is no data race.
clinch_status clinch_kernel_may_alias(clinch_kernel kernel, const char *first, const char *second);

// A new handle for the kernel as it is declared now, which launches on another lane.
clinch_status clinch_kernel_on(clinch_kernel kernel, clinch_lane lane, clinch_kernel *on_lane);

// The most work items that one of the kernel's groups can have.
clinch_status clinch_kernel_max_group_size(clinch_kernel kernel, size_t *size);

// A grid of `x` work items.
clinch_grid clinch_grid_1d(size_t x);

// A grid of `x` by `y` work items.
clinch_grid clinch_grid_2d(size_t x, size_t y);

// A grid of `x` by `y` by `z` work items.
clinch_grid clinch_grid_3d(size_t x, size_t y, size_t z);

// Passes memory. Whether it is read or written follows from the parameter's role. A buffer's or a mirror's elements
// must have the size of the parameter's, unless either are single bytes.
clinch_arg clinch_arg_memory(clinch_range range);

// Passes the scalar, vector or struct in `size` bytes at `value`.
clinch_arg clinch_arg_value(const void *value, size_t size);

// Passes local memory for `count` of the parameter's elements.
clinch_arg clinch_arg_local(size_t count);

// Passes a sampler.
clinch_arg clinch_arg_sampler(clinch_sampler sampler);

// Passes a null pointer, for a parameter that is optional.
clinch_arg clinch_arg_null(void);

// Runs a kernel with `count` arguments, after the earlier commands that conflict with them. It returns at once, and the
// kernel and the arguments may then be released.
clinch_status clinch_launch(clinch_kernel kernel,
                            clinch_grid grid,
                            const clinch_arg *arguments,
                            size_t count,
                            clinch_future *future);

// Blocks until the command is done, and gives its error if it has failed.
clinch_status clinch_future_wait(clinch_future future);

// Blocks until the command is done or the time is up, and says which. The command's error, if any, is left for
// `clinch_future_wait`, which returns at once if it is done.
clinch_status clinch_future_wait_for(clinch_future future, uint64_t nanoseconds, bool *done);

// Like `clinch_future_wait_for`, without blocking. Unlike the status of an OpenCL event, this is safe to act on.
clinch_status clinch_future_poll(clinch_future future, bool *done);

// Blocks until one of `count` commands is done, and gives its index. They may be of different contexts.
clinch_status clinch_future_first(const clinch_future *futures, size_t count, size_t *index);

// Waits for an upload or a download, and gives a new handle for its host memory. The future must still be released.
clinch_status clinch_future_take(clinch_future future, clinch_host *host);

// Has a thread of clinch's call `callback(data, status)` once the command is done, also if it has failed. The function
// may block and call clinch. It is called exactly once, unless this call fails. `after` ends when the function has
// returned, and fails if the command has, or if the function gave a problem.
clinch_status clinch_future_then(clinch_future future, clinch_callback callback, void *data, clinch_future *after);

// A closed gate, and the future that ends when it is opened, for `clinch_hold_until`.
clinch_status clinch_gate_create(clinch_context context, clinch_gate *gate, clinch_future *opened);

// Lets the commands behind a gate go. Opening it again does nothing, and the handle must still be released.
clinch_status clinch_gate_open(clinch_gate gate);

// Opens clinch inside a live `cl_context`, on one of its devices. It takes a reference of its own, and makes its own
// queues. `options` may be NULL, and their device is ignored.
clinch_status clinch_context_adopt(_cl_context *cl_context,
                                   _cl_device_id *cl_device,
                                   const clinch_options *options,
                                   clinch_context *context);

// Takes a reference of its own to a live `cl_mem` buffer of the context, with its contents. It must be readable and
// writable, initialised and not mapped, and earlier commands on it must have finished. Until the result is released and
// its commands are done, other code may use that memory only through `clinch_lend`.
clinch_status clinch_buffer_adopt(clinch_context context, _cl_mem *cl_mem, size_t element_size, clinch_buffer *buffer);

// A future for a live `cl_event`, on which commands can depend through `clinch_hold_until`. It takes a reference of its
// own.
clinch_status clinch_future_adopt(clinch_context context, _cl_event *cl_event, clinch_future *future);

// Calls `borrower` on this thread, with a queue and a `cl_mem` for each of `count` loans. What it enqueues on that queue
// runs after the earlier commands that conflict with the loans, and before the later ones. It need not flush or wait.
// It must keep to the loans, use them on no other queue, and leave no command waiting for an unset user event.
clinch_status clinch_lend(clinch_context context,
                          const clinch_loan *loans,
                          size_t count,
                          clinch_borrower borrower,
                          void *data);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CLINCH_H */
