// An existing opencl.hpp program that moves one part of itself over.
//
// It keeps its context, its first stage and its last. The smoothing in between now runs on clinch, which takes over a
// cl_mem and a cl_event, and lends its result back.

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120

#include "example.hpp"

#include <CL/opencl.hpp>
#include <clinch.hpp>
#include <numeric>

namespace {

const char *const old_source = R"(
    kernel void measure(global int *signal) { signal[get_global_id(0)] = get_global_id(0) % 7 * 100; }
    kernel void total(global const int *signal, global int *sum) { atomic_add(sum, signal[get_global_id(0)]); })";

const char *const new_source = R"(
    kernel void smooth(global const int *from, global const int *weights, global int *to) {
        size_t i = get_global_id(0), next = (i + 1) % get_global_size(0);
        to[i] = (weights[0] * from[i] + weights[1] * from[next]) / (weights[0] + weights[1]);
    })";

constexpr std::size_t length = 1024;
constexpr int passes = 5;

// The part that was moved over. It returns at once, and its kernels start when the old code completes `go_ahead`.
clinch::buffer<int> smoothed(const clinch::context &gpu, clinch::buffer<int> signal, const std::array<int, 2> &weights,
                             const cl::Event &go_ahead) {
    const auto smooth =
        gpu.build(new_source).kernel<clinch::in<int>, clinch::in<int>, clinch::out<int>>("smooth").extent("weights", 2);
    auto taps = gpu.upload(std::vector(weights.begin(), weights.end()));
    signal.hold_until(gpu.adopt_event(go_ahead()));
    for (int pass = 0; pass < passes; ++pass) {
        auto next = gpu.buffer<int>(length);
        smooth(length, signal, taps, next);
        signal = std::move(next);
    }
    return signal;
}

int expected_total() {
    std::vector<int> signal(length), next(length);
    for (std::size_t i = 0; i < length; ++i) signal[i] = static_cast<int>(i % 7 * 100);
    for (int pass = 0; pass < passes; ++pass) {
        for (std::size_t i = 0; i < length; ++i) next[i] = (3 * signal[i] + signal[(i + 1) % length]) / 4;
        signal.swap(next);
    }
    return std::accumulate(signal.begin(), signal.end(), 0);
}

// A GPU, if there is one.
cl::Device first_device() {
    std::vector<cl::Platform> platforms;
    cl::Platform::get(&platforms);
    for (const cl_device_type type : std::array<cl_device_type, 2>{CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL}) {
        for (const cl::Platform &platform : platforms) {
            cl_device_id device = nullptr;
            if (clGetDeviceIDs(platform(), type, 1, &device, nullptr) == CL_SUCCESS) return cl::Device(device);
        }
    }
    throw std::runtime_error("there is no OpenCL device");
}

void example() {
    const cl::Device device = first_device();
    const cl::Context context(device);
    cl::CommandQueue queue(context, device);
    const cl::Program program(context, old_source, true);

    // The old first stage. A buffer is handed over once the commands on it have finished.
    const cl::Buffer signal(context, CL_MEM_READ_WRITE, length * sizeof(int));
    cl::KernelFunctor<cl::Buffer>(program, "measure")(cl::EnqueueArgs(queue, length), signal).wait();
    cl::UserEvent go_ahead(context);

    const auto gpu = clinch::context::adopt(context(), device());
    const auto result = smoothed(gpu, gpu.adopt_buffer<int>(signal()), {3, 1}, go_ahead);
    go_ahead.setStatus(CL_COMPLETE);
    // A loan cannot wait for an adopted event, which may never complete.
    gpu.finish();

    // The old last stage, on borrowed handles. `true` makes each wrapper take a reference of its own.
    auto sum = gpu.buffer<int>(1);
    const auto total = [&](const clinch_handles &lent, cl_mem from, cl_mem to) {
        cl::CommandQueue ours(lent.queue, true);
        cl::KernelFunctor<cl::Buffer, cl::Buffer> kernel(program, "total");
        kernel(cl::EnqueueArgs(ours, length), cl::Buffer(from, true), cl::Buffer(to, true));
    };
    gpu.lend(total, clinch::reads(result), clinch::writes(sum));
    expect(sum.to_vector()[0] == expected_total(), "the total is that of the smoothed signal");
}

} // namespace

int main() { return run(example); }
