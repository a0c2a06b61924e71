/* Code as a compiler for an array language would write it: one thread that keeps every device busy.
 *
 * Each job's input is built in an array on the stack, which is gone long before the device gets to it. With a plain
 * non-blocking write that gives wrong results now and then. Here the call copies it. */

#include "example.h"

enum { JOBS = 24, LENGTH = 4096, MOST_DEVICES = 8 };

static const char *const SOURCE = "kernel void square(global const uint *x, global uint *y) {"
                                  "    size_t i = get_global_id(0);"
                                  "    y[i] = x[i] * x[i];"
                                  "}";

typedef struct {
    clinch_context context;
    clinch_kernel square;
    /* Null while the device has no job. */
    clinch_future result;
    uint32_t job;
} Worker;

static Worker open_worker(size_t index) {
    Worker worker = {0};
    clinch_options options = {.size = sizeof options};
    clinch_program program;
    TRY(clinch_device_at(index, &options.device));
    TRY(clinch_context_open(&options, &worker.context));
    TRY(clinch_program_build(worker.context, SOURCE, NULL, &program));
    /* The roles come from the driver: x is const, so it is only read. */
    TRY(clinch_kernel_declare(program, "square", NULL, 0, &worker.square));
    TRY(clinch_release(program.id));
    TRY(clinch_release(options.device.id));
    return worker;
}

static void start(Worker *worker, uint32_t job) {
    uint32_t input[LENGTH];
    for (uint32_t i = 0; i < LENGTH; i++) input[i] = job + i;

    clinch_buffer x, y;
    TRY(clinch_buffer_create(worker->context, LENGTH, sizeof(uint32_t), &x));
    TRY(clinch_buffer_create(worker->context, LENGTH, sizeof(uint32_t), &y));
    TRY(clinch_write(clinch_buffer_all(x), input, sizeof input));
    const clinch_arg arguments[] = {clinch_arg_memory(clinch_buffer_all(x)), clinch_arg_memory(clinch_buffer_all(y))};
    TRY(clinch_launch(worker->square, clinch_grid_1d(LENGTH), arguments, 2, NULL));
    TRY(clinch_download(clinch_buffer_all(y), (clinch_host){0}, &worker->result));
    TRY(clinch_release(x.id));
    TRY(clinch_release(y.id));
    worker->job = job;
}

static void collect(Worker *worker) {
    clinch_host host;
    void *data;
    size_t size;
    TRY(clinch_future_take(worker->result, &host));
    TRY(clinch_host_data(host, &data, &size));
    EXPECT(size == LENGTH * sizeof(uint32_t));
    for (uint32_t i = 0; i < LENGTH; i++) EXPECT(((uint32_t *)data)[i] == (worker->job + i) * (worker->job + i));
    TRY(clinch_release(host.id));
    TRY(clinch_release(worker->result.id));
    worker->result.id = 0;
}

/* Stands for the program's other work: one step of a long computation. */
static uint32_t other_work(uint32_t state) { return state * 1664525U + 1013904223U; }

int main(void) {
    size_t count;
    TRY(clinch_device_count(&count));
    EXPECT(count > 0);
    if (count > MOST_DEVICES) count = MOST_DEVICES;
    Worker workers[MOST_DEVICES];
    for (size_t index = 0; index < count; index++) workers[index] = open_worker(index);

    uint32_t started = 0, collected = 0, state = 0;
    while (collected < JOBS) {
        for (Worker *worker = workers; worker < workers + count; worker++) {
            bool done = false;
            if (worker->result.id != 0) TRY(clinch_future_poll(worker->result, &done));
            if (done) {
                collect(worker);
                collected++;
            }
            if (worker->result.id == 0 && started < JOBS) start(worker, started++);
        }
        state = other_work(state);
    }

    for (Worker *worker = workers; worker < workers + count; worker++) {
        TRY(clinch_release(worker->square.id));
        TRY(clinch_release(worker->context.id));
    }
    EXPECT(clinch_live_handles() == 0);
    printf("%d jobs on %u devices; the other work has reached %u\n", JOBS, (unsigned)count, (unsigned)state);
    return EXIT_SUCCESS;
}
