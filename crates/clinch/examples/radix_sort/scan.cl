// Replaces each value by the sum of those before it in its group, and writes the group's total.
kernel void scan_groups(global uint *values, global uint *totals, local uint *sums, uint len) {
    size_t i = get_global_id(0), own = get_local_id(0), size = get_local_size(0);
    uint value = i < len ? values[i] : 0;
    sums[own] = value;
    for (size_t distance = 1; distance < size; distance *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint earlier = own >= distance ? sums[own - distance] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[own] += earlier;
    }
    if (i < len) values[i] = sums[own] - value;
    if (own == size - 1) totals[get_group_id(0)] = sums[own];
}

// Adds the sum of all earlier groups to each value.
kernel void add_earlier(global uint *values, global const uint *earlier, uint len) {
    if (get_global_id(0) < len) values[get_global_id(0)] += earlier[get_group_id(0)];
}
