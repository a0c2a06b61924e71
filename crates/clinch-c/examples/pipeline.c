/* Two stages that feed each other, a million times, with no wait in between.
 *
 * With plain OpenCL one event variable tends to be both the wait list and the result, which leaks an event each turn,
 * and the queue grows for as long as the host is faster than the device. Here there are no events, and a launch waits
 * when too much is in flight. */

#include "example.h"

enum { LENGTH = 16, MOST_IN_FLIGHT = 1024 };

static const char *const SOURCE = "kernel void produce(global const uint *state, global uint *stage, uint turn) {"
                                  "    stage[get_global_id(0)] = state[get_global_id(0)] * 3 + turn;"
                                  "}"
                                  "kernel void consume(global const uint *stage, global uint *state) {"
                                  "    state[get_global_id(0)] = stage[get_global_id(0)] ^ (uint)get_global_id(0);"
                                  "}";

static const clinch_parameter PARAMETERS[] = {
    {CLINCH_ROLE_IN, sizeof(uint32_t), "uint"},
    {CLINCH_ROLE_OUT, sizeof(uint32_t), "uint"},
    {CLINCH_ROLE_VALUE, sizeof(uint32_t), "uint"},
};

static uint64_t counter(clinch_context context, uint32_t which) {
    uint64_t value;
    TRY(clinch_context_counter(context, which, &value));
    return value;
}

int main(int count, char **words) {
    const uint32_t turns = count > 1 ? (uint32_t)strtoul(words[1], NULL, 10) : 1000000;
    const clinch_options options = {.size = sizeof options, .max_commands_in_flight = MOST_IN_FLIGHT};
    clinch_context context;
    clinch_program program;
    clinch_kernel produce, consume;
    clinch_buffer state;
    TRY(clinch_context_open(&options, &context));
    TRY(clinch_program_build(context, SOURCE, NULL, &program));
    TRY(clinch_kernel_declare(program, "produce", PARAMETERS, 3, &produce));
    TRY(clinch_kernel_declare(program, "consume", PARAMETERS, 2, &consume));
    TRY(clinch_buffer_create(context, LENGTH, sizeof(uint32_t), &state));

    const size_t handles = clinch_live_handles();
    uint64_t device_bytes = 0;
    uint32_t expected[LENGTH] = {0};
    for (uint32_t turn = 0; turn < turns; turn++) {
        /* A new buffer each turn costs nothing, since it comes from the pool. */
        clinch_buffer stage;
        TRY(clinch_buffer_create(context, LENGTH, sizeof(uint32_t), &stage));
        const clinch_arg kept = clinch_arg_memory(clinch_buffer_all(state));
        const clinch_arg passed = clinch_arg_memory(clinch_buffer_all(stage));
        const clinch_arg first[] = {kept, passed, clinch_arg_value(&turn, sizeof turn)}, second[] = {passed, kept};
        TRY(clinch_launch(produce, clinch_grid_1d(LENGTH), first, 3, NULL));
        TRY(clinch_launch(consume, clinch_grid_1d(LENGTH), second, 2, NULL));
        TRY(clinch_release(stage.id));

        for (uint32_t i = 0; i < LENGTH; i++) expected[i] = (expected[i] * 3 + turn) ^ i;
        if (turn == 0) device_bytes = counter(context, CLINCH_COUNTER_DEVICE_BYTES);
        if (turn % 1000 == 999) {
            EXPECT(counter(context, CLINCH_COUNTER_COMMANDS_IN_FLIGHT) <= MOST_IN_FLIGHT);
            EXPECT(counter(context, CLINCH_COUNTER_DEVICE_BYTES) == device_bytes);
            EXPECT(clinch_live_handles() == handles);
        }
    }

    uint32_t result[LENGTH];
    TRY(clinch_read(clinch_buffer_all(state), result, sizeof result));
    for (size_t i = 0; i < LENGTH; i++) EXPECT(result[i] == expected[i]);

    const uint64_t all[] = {context.id, program.id, produce.id, consume.id, state.id};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) TRY(clinch_release(all[i]));
    printf("%u turns in %u bytes of device memory\n", (unsigned)turns, (unsigned)device_bytes);
    return EXIT_SUCCESS;
}
