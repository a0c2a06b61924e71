// An object that is deleted right after its launch, along with its input, with nothing read back.
//
// With plain OpenCL the pending upload then reads freed memory, and the program crashes unless some read happens to
// wait for it first. Here the upload owns the pixels, and the launch keeps its kernel and its image.

#include "example.hpp"

#include <clinch.hpp>

namespace {

// Each 2x2 cell of red, green, green and blue gives one pixel.
const char *const source = R"(
    kernel void demosaic(read_only image2d_t mosaic, sampler_t sampler, global uchar4 *colours) {
        int2 cell = 2 * (int2)(get_global_id(0), get_global_id(1));
        uint red = read_imageui(mosaic, sampler, cell).x, blue = read_imageui(mosaic, sampler, cell + 1).x;
        uint green = read_imageui(mosaic, sampler, cell + (int2)(1, 0)).x
                   + read_imageui(mosaic, sampler, cell + (int2)(0, 1)).x;
        colours[get_global_id(1) * get_global_size(0) + get_global_id(0)] = (uchar4)(red, green / 2, blue, 255);
    })";

using colour = std::array<std::uint8_t, 4>;
constexpr std::size_t width = 1024, height = 768;

class demosaicker {
  public:
    explicit demosaicker(const clinch::context &gpu)
        : mosaic_(gpu.image<std::uint8_t, 2>({width, height})), sampler_(gpu.sampler()),
          kernel_(gpu.build(source).kernel<clinch::in_image<2>, clinch::sampler, clinch::out<colour>>("demosaic")) {}

    void start(std::vector<std::uint8_t> frame, clinch::buffer<colour> &colours) {
        mosaic_.write(std::move(frame));
        kernel_({width / 2, height / 2}, mosaic_, sampler_, colours);
    }

  private:
    clinch::image<std::uint8_t, 2> mosaic_;
    clinch::sampler sampler_;
    clinch::kernel<clinch::in_image<2>, clinch::sampler, clinch::out<colour>> kernel_;
};

std::vector<std::uint8_t> photograph_of(colour wall) {
    std::vector<std::uint8_t> frame(width * height);
    for (std::size_t index = 0; index < frame.size(); ++index) frame[index] = wall[index % 2 + index / width % 2];
    return frame;
}

clinch::buffer<colour> start_and_delete(const clinch::context &gpu, colour wall) {
    auto colours = gpu.buffer<colour>(width * height / 4);
    auto worker = std::make_unique<demosaicker>(gpu);
    worker->start(photograph_of(wall), colours);
    worker.reset();
    return colours;
}

void example() {
    const clinch::context gpu;
    const colour orange{250, 140, 20, 255};
    const auto colours = start_and_delete(gpu, orange);
    const auto pixels = colours.to_vector();
    expect(pixels == std::vector(width * height / 4, orange), "the picture is orange, though its maker is gone");

    // Nothing is ever read back from these, and the last one is still pending when the context goes.
    for (std::uint8_t grey = 0; grey < 4; ++grey) start_and_delete(gpu, {grey, grey, grey, 255});
}

} // namespace

int main() { return run(example); }
