// The host defines DIGITS, the number of values that one digit can have, and RUN, the keys for each work item.

// Each work item counts the digits in its own run of keys. `counts` has a row for each digit and a column for each run,
// so its prefix sums say where each run's keys with each digit belong.
kernel void count_digits(global const uint *keys, global uint *counts, uint len, uint shift) {
    size_t run = get_global_id(0), runs = get_global_size(0);
    uint seen[DIGITS] = {0};
    for (size_t i = run * RUN; i < len && i < (run + 1) * RUN; i++) seen[(keys[i] >> shift) % DIGITS]++;
    for (uint digit = 0; digit < DIGITS; digit++) counts[digit * runs + run] = seen[digit];
}

// Moves each key to its place. Keys with the same digit keep their order.
kernel void scatter(global const uint *keys, global const uint *places, global uint *sorted, uint len, uint shift) {
    size_t run = get_global_id(0), runs = get_global_size(0);
    uint next[DIGITS];
    for (uint digit = 0; digit < DIGITS; digit++) next[digit] = places[digit * runs + run];
    for (size_t i = run * RUN; i < len && i < (run + 1) * RUN; i++) sorted[next[(keys[i] >> shift) % DIGITS]++] = keys[i];
}
