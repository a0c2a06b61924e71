// Two rows through clinch.hpp, written as library.rs writes them. Each gives the seconds that its operations took, or
// a negative number after an error or a wrong result.

#include <chrono>
#include <clinch.hpp>
#include <cstdio>
#include <deque>
#include <optional>

extern "C" const char *c_kernels();

namespace {

using frame = std::vector<int>;
using seconds = std::chrono::duration<double>;

// As in work.rs.
constexpr std::size_t warp = 32, frame_length = (32 << 20) / sizeof(int), depth = 3;

struct rig {
    clinch::context gpu;
    clinch::kernel<clinch::in_out<int>, int> add = gpu.build(c_kernels()).kernel<clinch::in_out<int>, int>("add");
    std::vector<std::pair<frame, frame>> spare;

    explicit rig(const clinch::options &settings) : gpu(settings) {}
};

std::optional<rig> opened;

template <class Row> double guarded(Row row) {
    try {
        return row();
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return -1;
    }
}

} // namespace

extern "C" bool cpp_open(bool share_host_memory) {
    clinch::options settings;
    settings.flags = share_host_memory ? 0 : CLINCH_OPTION_SEPARATE_MEMORY;
    return guarded([&] { return opened.emplace(settings), 0.0; }) == 0;
}

extern "C" void cpp_close() { opened.reset(); }

extern "C" double cpp_launch(int count, int round) {
    return guarded([=] {
        const auto &[gpu, add, spare] = opened.value();
        auto buffer = gpu.buffer<int>(warp);
        buffer.fill(round).wait();
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < count - 1; ++i) add(warp, buffer, i);
        add.launch(warp, buffer, count - 1).wait();
        const seconds time = std::chrono::steady_clock::now() - start;
        return buffer.to_vector() == frame(warp, round + count * (count - 1) / 2) ? time.count() : -1;
    });
}

extern "C" double cpp_frames(int count, int round) {
    return guarded([=] {
        auto &[gpu, add, spare] = opened.value();
        while (spare.size() < depth) {
            frame &source = spare.emplace_back(frame(frame_length), frame(frame_length)).first;
            for (std::size_t i = 0; i < frame_length; ++i) source[i] = static_cast<int>(i) * 31;
        }
        const auto start = std::chrono::steady_clock::now();
        std::deque<std::pair<clinch::future<frame>, clinch::future<frame>>> flying;
        for (std::size_t step = 0; step < count + depth; ++step) {
            if (step >= depth) {
                frame source = flying.front().first.get();
                spare.emplace_back(std::move(source), flying.front().second.get());
                flying.pop_front();
            }
            if (step < static_cast<std::size_t>(count)) {
                auto [source, target] = std::move(spare.back());
                spare.pop_back();
                auto [buffer, returned] = gpu.upload_returning(std::move(source));
                add(frame_length, buffer, round);
                flying.emplace_back(std::move(returned), buffer.download_into(std::move(target)));
            }
        }
        const seconds time = std::chrono::steady_clock::now() - start;
        bool is_wrong = false;
        for (const auto &[source, target] : spare) {
            for (std::size_t i = 0; i < frame_length; ++i) is_wrong |= target[i] != source[i] + round;
        }
        return is_wrong ? -1 : time.count();
    });
}
