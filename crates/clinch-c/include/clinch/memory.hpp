// Buffers and their views, mirrors, images, and the guards through which the host sees them.
//
// Commands that read are const, and those that write are not. Their order follows from that.

#ifndef CLINCH_MEMORY_HPP
#define CLINCH_MEMORY_HPP

#include "future.hpp"

namespace clinch {

// Elements that the host can use in place, until this is destroyed. Meanwhile a call that conflicts throws.
template <class T> class guard : public detail::owner<clinch_guard> {
  public:
    guard() noexcept = default;
    explicit guard(clinch_range range) {
        clinch_guard opened{};
        void *data = nullptr;
        check(clinch_guard_open(range, std::is_const_v<T> ? CLINCH_READ : CLINCH_EDIT, &opened, &data, &size_));
        owner::operator=(owner(opened));
        if (reinterpret_cast<std::uintptr_t>(data) % alignof(T) != 0) {
            throw error(CLINCH_ERROR_UNSUPPORTED, "the elements are not aligned for their type; download them");
        }
        data_ = static_cast<T *>(data);
    }

    std::size_t size() const noexcept { return handle().id == 0 ? 0 : size_; }
    T *data() const &noexcept { return handle().id == 0 ? nullptr : data_; }
    T *begin() const &noexcept { return data(); }
    T *end() const &noexcept { return data() + size(); }
    T &operator[](std::size_t index) const noexcept { return data()[index]; }

    // A pointer would outlive a guard that has no name, so keep the guard in a variable.
    T *data() const && = delete;
    T *begin() const && = delete;
    T *end() const && = delete;

  private:
    T *data_ = nullptr;
    std::size_t size_ = 0;
};

template <class T> class view;

namespace detail {

template <class Owner, class T> clinch_host hand_over(Owner &&memory) {
    static_assert(std::is_same_v<typename host<Owner>::element_type, T>, "the two sides' elements differ in type");
    return host<Owner>::hand_over(std::forward<Owner>(memory));
}

// The transfers of buffers, views and images. Self has range() and size(). With a const T, only reading compiles.
template <class Self, class T> class transfers {
  public:
    using value_type = std::remove_const_t<T>;

    // Starts downloading into a new vector.
    [[nodiscard]] future<std::vector<value_type>> download() const {
        return download_into(std::vector<value_type>(self().size()));
    }

    // Starts downloading into a std::vector or a pinned of this size, which the future gives back.
    template <class Owner> [[nodiscard]] future<Owner> download_into(Owner &&target) const {
        const clinch_host memory = hand_over<Owner, value_type>(std::forward<Owner>(target));
        // To clinch.h the null handle means new memory, but here it is a pinned that was moved from.
        if (memory.id == 0) throw error(CLINCH_ERROR_HANDLE, "the memory was moved from; take it from its future");
        return future<Owner>(get<clinch_future>(clinch_download, self().range(), memory));
    }

    // Downloads, and blocks until the elements are there.
    void read_into(value_type *data, std::size_t count) const {
        check(clinch_read(self().range(), data, detail::element<value_type>::bytes(count)));
    }

    [[nodiscard]] std::vector<value_type> to_vector() const {
        std::vector<value_type> elements(self().size());
        read_into(elements.data(), elements.size());
        return elements;
    }

    // Starts uploading a std::vector or a pinned of this size, which the future gives back.
    template <class Owner> future<Owner> write(Owner &&source) {
        const clinch_host memory = hand_over<Owner, value_type>(std::forward<Owner>(source));
        return future<Owner>(get<clinch_future>(clinch_upload, target(), memory));
    }

    // Uploads elements that are free again when the call returns. A few are copied, and for more the call blocks.
    void write_from(const value_type *data, std::size_t count) {
        check(clinch_write(target(), data, detail::element<value_type>::bytes(count)));
    }

    future<> fill(const value_type &value) {
        return future<>(get<clinch_future>(clinch_fill, target(), &value, sizeof value));
    }

    // Copies a buffer, a view, a mirror or an image of this size. An image takes only a buffer or a view.
    template <class Source> future<> copy_from(const Source &source) {
        static_assert(std::is_same_v<typename Source::value_type, value_type>, "the elements differ in type");
        return future<>(get<clinch_future>(clinch_copy, target(), source.range()));
    }

    // Holds every later command on this memory back until `event` is done. If that fails, they do too.
    template <class U> void hold_until(const future<U> &event) { check(clinch_hold_until(target(), event.handle())); }

  protected:
    const Self &self() const noexcept { return static_cast<const Self &>(*this); }

    clinch_range target() noexcept {
        static_assert(!std::is_const_v<T>, "this view is for reading; slice a buffer that is not const");
        return self().range();
    }
};

// What buffers and views have beside transfers.
template <class Self, class T> class elements : public transfers<Self, T> {
  public:
    // `count` elements from index `start` on. Commands on them are ordered with all others on the buffer.
    view<const T> slice(std::size_t start, std::size_t count) const { return view<const T>(part(start, count)); }
    view<T> slice(std::size_t start, std::size_t count) { return view<T>(part(start, count)); }

    // Waits for earlier commands, and lets the host read the elements in place, or also change them.
    [[nodiscard]] guard<const T> read() const { return guard<const T>(this->self().range()); }
    [[nodiscard]] guard<T> edit() { return guard<T>(this->target()); }

  private:
    clinch_range part(std::size_t start, std::size_t count) const {
        const std::size_t size = this->self().size();
        if (start > size || count > size - start) {
            throw error(CLINCH_ERROR_SIZE, std::to_string(count) + " elements from " + std::to_string(start) +
                                               " on are outside 0.." + std::to_string(size) +
                                               "; keep them within the size");
        }
        const clinch_range all = this->self().range();
        return {all.id, all.start + start, count};
    }
};

} // namespace detail

// A range of a buffer. It owns nothing, and once its buffer is gone every use of it throws.
template <class T> class view : public detail::elements<view<T>, T> {
  public:
    // The range must state its count.
    explicit view(clinch_range range) noexcept : range_(range) {}

    std::size_t size() const noexcept { return range_.count; }
    clinch_range range() const noexcept { return range_; }

  private:
    clinch_range range_;
};

// Elements in device memory.
template <class T> class buffer : public detail::owner<clinch_buffer>, public detail::elements<buffer<T>, T> {
  public:
    buffer() noexcept = default;
    explicit buffer(clinch_buffer handle)
        : owner(handle), size_(detail::get<std::size_t>(clinch_range_count, range())) {}

    std::size_t size() const noexcept { return handle().id == 0 ? 0 : size_; }
    clinch_range range() const noexcept { return {handle().id, 0, CLINCH_REST}; }

  private:
    std::size_t size_ = 0;
};

// A growable vector that both the host and kernels use. Only what the host changed is uploaded, and only what it looks
// at is downloaded.
template <class T> class mirror : public detail::owner<clinch_mirror> {
  public:
    using value_type = T;

    mirror() noexcept = default;
    explicit mirror(clinch_mirror handle)
        : owner(handle), size_(detail::get<std::size_t>(clinch_range_count, range())) {}

    std::size_t size() const noexcept { return handle().id == 0 ? 0 : size_; }
    clinch_range range() const noexcept { return {handle().id, 0, CLINCH_REST}; }

    // Waits for earlier commands, and lets the host read a range, or also change it. All that is edited is uploaded.
    [[nodiscard]] guard<const T> read(std::size_t start = 0, std::size_t count = CLINCH_REST) const {
        return guard<const T>({handle().id, start, count});
    }
    [[nodiscard]] guard<T> edit(std::size_t start = 0, std::size_t count = CLINCH_REST) {
        return guard<T>({handle().id, start, count});
    }

    [[nodiscard]] std::vector<T> to_vector() const {
        const guard<const T> all = read();
        return std::vector<T>(all.begin(), all.end());
    }

    void append(const T *data, std::size_t count) {
        check(clinch_mirror_append(handle(), data, detail::element<value_type>::bytes(count)));
        size_ += count;
    }
    void push_back(const T &value) { append(&value, 1); }

    // Keeps the first `count` elements, or appends zeros until there are that many.
    void resize(std::size_t count) {
        check(clinch_mirror_resize(handle(), count));
        size_ = count;
    }

  private:
    // Kept here so that size() also works while a guard is open.
    std::size_t size_ = 0;
};

// Whether an image's last dimension counts the layers of an array.
enum class layering { single, layered };

// Pixels in 1 to 3 dimensions. A Pixel is one channel, or a std::array of two or four, of float or of integers of up to
// 32 bits. On the host the pixels lie row after row.
template <class Pixel, std::size_t Dimensions, layering Layering = layering::single>
class image : public detail::owner<clinch_image>, public detail::transfers<image<Pixel, Dimensions, Layering>, Pixel> {
  public:
    image() noexcept = default;
    explicit image(clinch_image handle) : owner(handle), size_(detail::get<std::size_t>(clinch_range_count, range())) {}

    // The number of pixels.
    std::size_t size() const noexcept { return handle().id == 0 ? 0 : size_; }
    clinch_range range() const noexcept { return {handle().id, 0, CLINCH_REST}; }

  private:
    std::size_t size_ = 0;
};

// How a kernel reads between and beyond an image's pixels. In a kernel's signature it stands for a sampler_t.
class sampler : public detail::owner<clinch_sampler> {
  public:
    using owner::owner;
};

namespace detail {

template <class Pixel> constexpr std::uint32_t channel_type() {
    using channel = typename vector_of<Pixel>::scalar;
    constexpr std::size_t width = vector_of<Pixel>::width;
    static_assert(std::is_arithmetic_v<channel> && is_element<channel> && sizeof(channel) <= 4 &&
                      (width == 1 || width == 2 || width == 4),
                  "a pixel is one, two or four channels of float, or of integers of up to 32 bits");
    if (std::is_floating_point_v<channel>) return CLINCH_CHANNEL_F32;
    if (sizeof(channel) == 1) return std::is_signed_v<channel> ? CLINCH_CHANNEL_I8 : CLINCH_CHANNEL_U8;
    if (sizeof(channel) == 2) return std::is_signed_v<channel> ? CLINCH_CHANNEL_I16 : CLINCH_CHANNEL_U16;
    return std::is_signed_v<channel> ? CLINCH_CHANNEL_I32 : CLINCH_CHANNEL_U32;
}

} // namespace detail
} // namespace clinch

#endif
