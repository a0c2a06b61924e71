// A vector that is edited and resized between phases, and stays on the device when it is not.
//
// With plain OpenCL a buffer over a std::vector's storage dangles once the vector grows, and edits may never reach the
// device. A mirror owns both sides, and moves only what has changed.

#include "example.hpp"

#include <algorithm>
#include <clinch.hpp>
#include <numeric>

namespace {

void example() {
    // Where the device shares the host's memory nothing moves at all, so this asks for a discrete GPU's behaviour.
    clinch::options settings;
    settings.flags = CLINCH_OPTION_SEPARATE_MEMORY;
    const clinch::context gpu(settings);
    const auto age = gpu.build("kernel void age(global int *years) { years[get_global_id(0)]++; }")
                         .kernel<clinch::in_out<int>>("age");

    std::vector<int> expected(10000);
    std::iota(expected.begin(), expected.end(), 0);
    auto years = gpu.mirror(expected);

    // Runs ten steps, and gives the number of elements that were uploaded for them.
    const auto phase = [&] {
        const auto before = gpu.counter(CLINCH_COUNTER_BYTES_UPLOADED);
        for (int step = 0; step < 10; ++step) age(years.size(), years);
        for (int &each : expected) each += 10;
        gpu.finish();
        return (gpu.counter(CLINCH_COUNTER_BYTES_UPLOADED) - before) / sizeof(int);
    };

    expect(phase() == 10000, "the first phase uploads everything");
    expect(phase() == 0, "with no edit, nothing is uploaded");
    expect(gpu.counter(CLINCH_COUNTER_BYTES_DOWNLOADED) == 0, "and nothing is downloaded");

    for (int &each : years.edit(100, 50)) each = -1;
    std::fill_n(expected.begin() + 100, 50, -1);
    expect(phase() == 50, "an edit uploads its own range");

    years.resize(30000);
    years.push_back(7);
    expected.resize(30000);
    expected.push_back(7);
    expect(phase() == 20001, "growth uploads the new elements, and copies the old ones on the device");

    years.resize(15000);
    expected.resize(15000);
    expect(phase() == 0, "shrinking moves nothing");
    expect(years.to_vector() == expected, "the result is that of a plain vector");
}

} // namespace

int main() { return run(example); }
