// Holds the first work item back, so that a command which ought to wait for this one has time to overtake it.
void dawdle(uint delay) {
    if (get_global_id(0) == get_global_offset(0))
        for (volatile uint turn = 0; turn < delay; turn++) {}
}

kernel void count(global uint *to, uint first, uint delay) {
    dawdle(delay);
    to[get_global_id(0)] = first + get_global_id(0);
}

kernel void stir(global const uint *from, global uint *to, uint salt, uint delay) {
    dawdle(delay);
    size_t i = get_global_id(0);
    to[i] = (to[i] * 3) ^ from[i] ^ salt;
}

// Any of its buffers may be the same, and `b` may be null. Without `const`, `clinch check` would take all for written.
kernel void blend(global const uint *a, global const uint *b, global uint *to, uint salt, uint delay) {
    dawdle(delay);
    size_t i = get_global_id(0);
    to[i] = a[i] * 5 + (b ? b[i] : salt);
}

kernel void swap_pairs(global const uint2 *from, global uint2 *to) {
    to[get_global_id(0)] = from[get_global_id(0)].yx;
}

// Reverses each group's elements.
kernel void flip(global const uint *from, global uint *to, local uint *group) {
    group[get_local_id(0)] = from[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    to[get_global_id(0)] = group[get_local_size(0) - 1 - get_local_id(0)];
}

#ifdef IMAGES
kernel void paint(global const uint *from, write_only image2d_t to) {
    int x = get_global_id(0), y = get_global_id(1);
    write_imageui(to, (int2)(x, y), (uint4)(from[y * get_global_size(0) + x]));
}

// Reads each pixel's neighbour to the left.
kernel void shift(read_only image2d_t from, sampler_t sampler, global uint *to) {
    int x = get_global_id(0), y = get_global_id(1);
    to[y * get_global_size(0) + x] = read_imageui(from, sampler, (int2)(x - 1, y)).x;
}
#endif
