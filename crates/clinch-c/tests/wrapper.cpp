// What clinch.hpp adds to clinch.h: moves with no copy, typed signatures, and exceptions at the boundary.

#include <clinch.hpp>
#include <cstdio>
#include <cstdlib>
#include <tuple>

namespace {

using clinch::in;
using clinch::out;
using namespace std::chrono_literals;

void expect(bool holds, int line) {
    if (!holds) throw std::logic_error("the claim at line " + std::to_string(line) + " is false");
}

template <class Call> bool throws(clinch_status status, const char *words, Call call) {
    try {
        call();
    } catch (const clinch::error &error) {
        if (error.status() == status && std::strstr(error.what(), words) != nullptr) return true;
        std::fprintf(stderr, "status %d: %s\n", error.status(), error.what());
    }
    return false;
}

#define EXPECT(...) expect(__VA_ARGS__, __LINE__)
#define THROWS(code, words, ...) EXPECT(throws(CLINCH_ERROR_##code, words, [&] { static_cast<void>(__VA_ARGS__); }))

void vectors_move_in_and_out_with_no_copy(const clinch::context &gpu) {
    std::vector<int> values(300000, 7);
    const int *const address = values.data();
    clinch::buffer<int> buffer;
    clinch::future<std::vector<int>> returned;
    std::tie(buffer, returned) = gpu.upload_returning(std::move(values));
    buffer.slice(1, 2).fill(9);
    const std::vector<int> result = buffer.download_into(returned.get()).get();
    EXPECT(result.data() == address && result[0] == 7 && result[2] == 9 && result[3] == 7);

    auto frame = gpu.pinned<int>(2);
    auto download = buffer.slice(2, 2).download_into(std::move(frame));
    // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move): that is what this tests
    EXPECT(frame.data() == nullptr);
    frame = download.get();
    EXPECT(frame.size() == 2 && frame[0] == 9 && frame[1] == 7);
    THROWS(INVALID, "take it once", download.get());
    EXPECT(gpu.upload(std::vector<float>()).download().get().empty());
}

void a_view_cannot_outlive_or_exceed_its_buffer(const clinch::context &gpu) {
    auto buffer = gpu.upload(std::vector{1, 2, 3, 4});
    auto view = buffer.slice(1, 3).slice(1, 2);
    EXPECT(view.to_vector() == std::vector{3, 4});
    THROWS(SIZE, "outside 0..2", view.slice(1, 2));
    buffer = gpu.buffer<int>(4);
    THROWS(HANDLE, "was released", view.to_vector());
}

struct record {
    float a, b, c, d, e;
};

void signatures_take_every_kind_of_parameter(const clinch::context &gpu) {
    const auto program = gpu.build(R"(
        typedef struct { float a, b, c, d, e; } record;
        kernel void sums(global const int *x, global const int *bias, global int *sums, local int *shared, record r) {
            shared[get_local_id(0)] = x[get_global_id(0)];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (get_local_id(0) == 0) sums[get_group_id(0)] = shared[0] + shared[1] + (bias ? *bias : 0) + (int)r.e;
        })");
    THROWS(SIGNATURE, "`x`", program.kernel<in<float>, in<int>, out<int>, clinch::local<int>, record>("sums"));
    const auto sums = program.kernel<in<int>, in<int>, out<int>, clinch::local<int>, record>("sums")
                          .extent("bias", 1)
                          .extent("sums", [](const clinch::grid &grid) { return grid.groups(); })
                          .optional("bias")
                          .require("a positive e", [](const clinch::grid &, auto, auto, auto, auto, record r) {
                              if (r.e < 0) throw std::runtime_error("this must not cross into C");
                              return r.e > 0;
                          });
    const auto x = gpu.mirror(std::vector{1, 2, 3, 4});
    auto y = gpu.buffer<int>(2);
    const auto pairs = clinch::grid(4).with_local(2);
    sums(pairs, x, nullptr, y, 2, {0, 0, 0, 0, 100});
    EXPECT(y.to_vector() == std::vector{103, 107});
    sums.launch(pairs, x, gpu.upload(std::vector{10}), y, 2, {0, 0, 0, 0, 100}).wait();
    EXPECT(y.read()[1] == 117);
    THROWS(SIZE, "`sums`", sums(4, x, nullptr, y, 4, {0, 0, 0, 0, 1}));
    THROWS(INVALID, "a positive e", sums(pairs, x, nullptr, y, 2, {0, 0, 0, 0, 0}));
    THROWS(INVALID, "a positive e", sums(pairs, x, nullptr, y, 2, {0, 0, 0, 0, -1}));

    auto records = gpu.buffer<record>(3);
    records.fill({1, 2, 3, 4, 5});
    EXPECT(records.to_vector()[2].e == 5);
}

void images_are_written_by_kernels_and_copied(const clinch::context &gpu) {
    using pixel = std::array<float, 4>;
    const auto paint = gpu.build("kernel void paint(write_only image2d_t image, float4 colour) {"
                                 "    write_imagef(image, (int2)(get_global_id(0), get_global_id(1)), colour);"
                                 "}")
                           .kernel<clinch::out_image<2>, pixel>("paint");
    auto image = gpu.image<pixel, 2>({3, 2});
    paint({3, 2}, image, {1, 2, 3, 4});
    auto pixels = gpu.buffer<pixel>(6);
    pixels.copy_from(image);
    EXPECT(pixels.to_vector() == std::vector<pixel>(6, {1, 2, 3, 4}));
    THROWS(SIZE, "needs 4", paint({4, 2}, image, {}));
}

void futures_time_out_race_and_call_back(const clinch::context &gpu) {
    auto gate = gpu.gate();
    auto slow = gpu.upload(std::vector{1}), quick = gpu.upload(std::vector{2});
    slow.hold_until(gate.opened());
    std::array both{slow.download(), quick.download()};
    EXPECT(clinch::first_done(both) == 1 && !both[0].is_done() && !both[0].wait_for(1ms) && !both[0].wait_for(-1s));

    int seen = 0;
    const auto stepped = std::move(both[0]).then([&](auto done) { seen = done.get()[0]; });
    gate.open();
    stepped.wait();
    EXPECT(seen == 1);
    THROWS(HOST, "no luck", quick.fill(3).then([](auto) { throw std::runtime_error("no luck"); }).wait());
}

void a_step_hears_of_a_failure(const clinch::context &gpu) {
    auto buffer = gpu.buffer<int>(1);
    bool was_told = false;
    auto never_opened = gpu.gate(), started = gpu.gate(), may_return = gpu.gate();
    buffer.hold_until(never_opened.opened());
    const auto after = buffer.download().then([&](auto done) {
        started.open();
        may_return.opened().wait();
        was_told = throws(CLINCH_ERROR_DEPENDENCY, "without being opened", [&] { done.wait(); });
        done.get();
    });
    never_opened = {};
    started.opened().wait();
    // A caller who went on now would destroy what the step refers to.
    const bool ended_early = after.is_done();
    may_return.open();
    THROWS(DEPENDENCY, "without being opened", after.wait());
    EXPECT(was_told && !ended_early);
}

void objects_can_start_empty(const clinch::context &gpu) {
    struct {
        clinch::buffer<int> buffer;
        clinch::mirror<int> mirror;
        clinch::image<float, 2> image;
        clinch::pinned<int> pinned;
        clinch::guard<const int> guard;
        clinch::kernel<> kernel;
        clinch::future<std::vector<int>> future;
    } all;
    EXPECT(!all.buffer && !all.future);
    EXPECT(all.buffer.size() + all.mirror.size() + all.image.size() + all.pinned.size() + all.guard.size() == 0);
    THROWS(HANDLE, "is null", all.buffer.fill(1));
    THROWS(HANDLE, "is null", all.kernel(1));
    THROWS(HANDLE, "is null", all.future.get());
    all.buffer = gpu.upload(std::vector{4});
    all.guard = all.buffer.read();
    EXPECT(all.buffer && all.guard[0] == 4);
}

void a_count_does_not_wrap_around(const clinch::context &gpu) {
    const std::size_t wraps_to_one = SIZE_MAX / sizeof(int) + 2;
    auto buffer = gpu.buffer<int>(1);
    auto mirror = gpu.mirror<int>();
    int element = 0;
    THROWS(INVALID, "its true size", buffer.write_from(&element, wraps_to_one));
    THROWS(INVALID, "its true size", buffer.read_into(&element, wraps_to_one));
    THROWS(INVALID, "its true size", mirror.append(&element, wraps_to_one));
    EXPECT(mirror.size() == 0);
}

void a_borrower_s_exception_reaches_the_caller(const clinch::context &gpu) {
    auto buffer = gpu.upload(std::vector{5});
    THROWS(BUSY, "borrower",
           gpu.lend([&](const clinch_handles &, _cl_mem *) { buffer.fill(1); }, clinch::writes(buffer)));
    EXPECT(buffer.to_vector()[0] == 5);
}

} // namespace

int main() {
    try {
        for (const auto test : {vectors_move_in_and_out_with_no_copy, a_view_cannot_outlive_or_exceed_its_buffer,
                                signatures_take_every_kind_of_parameter, images_are_written_by_kernels_and_copied,
                                futures_time_out_race_and_call_back, a_step_hears_of_a_failure, objects_can_start_empty,
                                a_count_does_not_wrap_around, a_borrower_s_exception_reaches_the_caller}) {
            const clinch::context gpu;
            test(gpu);
            gpu.finish();
        }
        EXPECT(clinch_live_handles() == 0);
        return EXIT_SUCCESS;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return EXIT_FAILURE;
    }
}
