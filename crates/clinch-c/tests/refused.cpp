// What the compiler refuses. Without CASE this compiles.

#include <clinch.hpp>

void use(const clinch::context &gpu, const clinch::kernel<clinch::in<float>, clinch::out<float>> &copy) {
    std::vector<float> values(4);
    auto floats = gpu.buffer<float>(4);
    const auto fixed = gpu.buffer<float>(4);
    auto integers = gpu.buffer<int>(4);
    copy(4, fixed, floats);
#if CASE == 1 // no match
    copy(4, floats, fixed);
#elif CASE == 2  // no match
    copy(4, integers, floats);
#elif CASE == 3  // no match
    copy(4, floats);
#elif CASE == 4  // takes its memory along
    floats.write(values);
#elif CASE == 5  // differ in type
    integers.write(std::move(values));
#elif CASE == 6  // this view is for reading
    fixed.slice(0, 2).fill(1);
#elif CASE == 7  // deleted
    auto second = floats;
#elif CASE == 8  // trivially copyable
    auto strings = gpu.buffer<std::string>(4);
#elif CASE == 9  // read-only|const value
    fixed.read()[0] = 1;
#elif CASE == 10 // only be lent with reads
    clinch::writes(fixed);
#elif CASE == 11 // deleted
    const float *dangling = fixed.read().data();
#elif CASE == 12 // neither a bool nor a pointer
    auto flags = gpu.buffer<std::array<bool, 4>>(4);
#endif
}
