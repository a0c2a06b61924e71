// Devices, the context that makes every other object, and working with other OpenCL code.

#ifndef CLINCH_CONTEXT_HPP
#define CLINCH_CONTEXT_HPP

#include "kernel.hpp"

#include <exception>

namespace clinch {

class device : public detail::owner<clinch_device> {
  public:
    using owner::owner;

    // Every device with OpenCL 1.2 or later.
    static std::vector<device> all() {
        std::vector<device> devices;
        const auto count = detail::get<std::size_t>(clinch_device_count);
        devices.reserve(count);
        while (devices.size() < count)
            devices.emplace_back(detail::get<clinch_device>(clinch_device_at, devices.size()));
        return devices;
    }

    // The best device whose name or platform contains `wanted`.
    static device find(const char *wanted) { return device(detail::get<clinch_device>(clinch_device_find, wanted)); }

    std::string name() const { return text(CLINCH_DEVICE_NAME); }

    // These take the CLINCH_DEVICE_ constants.
    std::string text(std::uint32_t query) const {
        return detail::get<const char *>(clinch_device_text, handle(), query);
    }
    std::uint64_t number(std::uint32_t query) const {
        return detail::get<std::uint64_t>(clinch_device_number, handle(), query);
    }
};

// A context's default settings, to be changed.
struct options : clinch_options {
    options() noexcept : clinch_options{sizeof(clinch_options), {}, 0, 0, 0, 0} {}
};

// Memory for context::lend that the borrower only reads.
template <class Memory> clinch_loan reads(const Memory &memory) noexcept { return {memory.range(), CLINCH_READ}; }

// Memory that it may also write.
template <class Memory> clinch_loan writes(Memory &&memory) noexcept {
    using plain = std::remove_reference_t<Memory>;
    static_assert(!std::is_const_v<plain> && !std::is_same_v<plain, view<const typename plain::value_type>>,
                  "memory that is const can only be lent with reads()");
    return {memory.range(), CLINCH_EDIT};
}

// An open device. Its other objects keep it open, and destroying the last of them waits for the work in flight.
class context : public detail::owner<clinch_context> {
  public:
    using owner::owner;

    // Opens the device that the variable CLINCH_DEVICE names, or else the one that is likely to be fastest.
    context() : context(options()) {}
    explicit context(const options &settings) : owner(detail::get<clinch_context>(clinch_context_open, &settings)) {}
    explicit context(const clinch::device &chosen, options settings = {}) : context(on(chosen, settings)) {}

    // Opens clinch inside an existing cl_context, on one of its devices.
    static context adopt(_cl_context *theirs, _cl_device_id *chosen, const options &settings = {}) {
        return context(detail::get<clinch_context>(clinch_context_adopt, theirs, chosen, &settings));
    }

    clinch::device device() const {
        return clinch::device(detail::get<clinch_device>(clinch_context_device, handle()));
    }

    // Builds OpenCL C source, or loads an earlier build from the disk cache.
    [[nodiscard]] program build(const std::string &source, const std::string &flags = {}) const {
        return program(detail::get<clinch_program>(clinch_program_build, handle(), source.c_str(), flags.c_str()));
    }

    // `count` elements that read as zeros.
    template <class T> [[nodiscard]] clinch::buffer<T> buffer(std::size_t count) const {
        return clinch::buffer<T>(
            detail::get<clinch_buffer>(clinch_buffer_create, handle(), count, detail::element<T>::size));
    }

    // A new buffer with the elements of a std::vector or a pinned, which is freed when the upload is over.
    template <class Owner> [[nodiscard]] auto upload(Owner &&source) const {
        return upload_returning(std::forward<Owner>(source)).first;
    }

    // Like upload(), with a future that gives the host memory back.
    template <class Owner> [[nodiscard]] auto upload_returning(Owner &&source) const {
        using T = typename detail::host<Owner>::element_type;
        const clinch_host memory = detail::host<Owner>::hand_over(std::forward<Owner>(source));
        clinch_buffer made{};
        future<Owner> returned(detail::get<clinch_future>(clinch_buffer_upload, handle(), memory, sizeof(T), &made));
        return std::make_pair(clinch::buffer<T>(made), std::move(returned));
    }

    // `count` zeroed elements of host memory that the device reaches directly.
    template <class T> [[nodiscard]] clinch::pinned<T> pinned(std::size_t count) const {
        const std::size_t size = detail::element<T>::bytes(count);
        return clinch::pinned<T>(detail::get<clinch_host>(clinch_host_pinned, handle(), size));
    }

    // A mirror that starts with a copy of these elements.
    template <class T> [[nodiscard]] clinch::mirror<T> mirror(const std::vector<T> &elements = {}) const {
        clinch::mirror<T> made(detail::get<clinch_mirror>(clinch_mirror_create, handle(), detail::element<T>::size));
        made.append(elements.data(), elements.size());
        return made;
    }

    // An image whose pixels read as zeros. With `normalized`, kernels see its integers as floats from 0 or -1 to 1.
    template <class Pixel, std::size_t D, layering L = layering::single>
    [[nodiscard]] clinch::image<Pixel, D, L> image(const std::array<std::size_t, D> &size,
                                                   bool normalized = false) const {
        static_assert(D >= (L == layering::single ? 1 : 2) && D <= 3,
                      "an image has 1 to 3 dimensions, an array 2 or 3");
        const std::uint32_t flags =
            (normalized ? CLINCH_IMAGE_NORMALIZED : 0U) | (L == layering::layered ? CLINCH_IMAGE_ARRAY : 0U);
        const auto channels = static_cast<std::uint32_t>(detail::vector_of<Pixel>::width);
        return clinch::image<Pixel, D, L>(detail::get<clinch_image>(clinch_image_create, handle(), size.data(), D,
                                                                    detail::channel_type<Pixel>(), channels, flags));
    }

    // Takes a CLINCH_EDGE_ constant, and any of the CLINCH_SAMPLER_ flags.
    [[nodiscard]] clinch::sampler sampler(std::uint32_t edge = CLINCH_EDGE_CLAMP, std::uint32_t flags = 0) const {
        return clinch::sampler(detail::get<clinch_sampler>(clinch_sampler_create, handle(), flags, edge));
    }

    [[nodiscard]] clinch::lane lane() const {
        return clinch::lane(detail::get<clinch_lane>(clinch_lane_create, handle()));
    }

    [[nodiscard]] clinch::gate gate() const {
        clinch_gate made{};
        const auto opened = detail::get<clinch_future>(clinch_gate_create, handle(), &made);
        return {made, opened};
    }

    // Waits for everything submitted so far, and throws the oldest failure that nothing else has.
    void finish() const { check(clinch_context_finish(handle())); }

    // Gives the memory that waits in the pools back to the driver.
    void trim() const { check(clinch_context_trim(handle())); }

    // Takes a CLINCH_COUNTER_ constant.
    std::uint64_t counter(std::uint32_t which) const {
        return detail::get<std::uint64_t>(clinch_context_counter, handle(), which);
    }

    // A buffer for a cl_mem of this context. See clinch_buffer_adopt for what it asks.
    template <class T> [[nodiscard]] clinch::buffer<T> adopt_buffer(_cl_mem *memory) const {
        return clinch::buffer<T>(
            detail::get<clinch_buffer>(clinch_buffer_adopt, handle(), memory, detail::element<T>::size));
    }

    // A future for a cl_event, on which commands can depend through hold_until().
    [[nodiscard]] future<> adopt_event(_cl_event *event) const {
        return future<>(detail::get<clinch_future>(clinch_future_adopt, handle(), event));
    }

    // Calls borrower(handles, cl_mem...), with a cl_mem for each of reads(memory) and writes(memory). What it enqueues
    // on handles.queue takes this call's place in program order. See clinch_lend for what it must keep to.
    template <class Borrower, class... Loans> void lend(Borrower &&borrower, const Loans &...loans) const {
        lend_each(borrower, std::array<clinch_loan, sizeof...(Loans)>{{loans...}}, std::index_sequence_for<Loans...>());
    }

  private:
    static options on(const clinch::device &chosen, options settings) {
        // To clinch.h the null handle means the default device, so this throws for one that was moved from.
        chosen.number(CLINCH_DEVICE_IS_GPU);
        settings.device = chosen.handle();
        return settings;
    }

    template <class Borrower, class Loans, std::size_t... Index>
    void lend_each(Borrower &borrower, const Loans &loans, std::index_sequence<Index...>) const {
        struct state {
            Borrower &borrower;
            std::exception_ptr thrown;
        } call{borrower, nullptr};
        const clinch_borrower run = [](void *data, const clinch_handles *handles,
                                       [[maybe_unused]] _cl_mem *const *memory) noexcept {
            auto &running = *static_cast<state *>(data);
            try {
                running.borrower(*handles, memory[Index]...);
            } catch (...) {
                running.thrown = std::current_exception();
            }
        };
        const clinch_status status = clinch_lend(handle(), loans.data(), loans.size(), run, &call);
        if (call.thrown) std::rethrow_exception(call.thrown);
        check(status);
    }
};

} // namespace clinch

#endif
