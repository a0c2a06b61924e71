// Errors, ownership of handles, and the types that can live on a device.

#ifndef CLINCH_CORE_HPP
#define CLINCH_CORE_HPP

#include "../clinch.h"

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace clinch {

// Why a call or a command failed. what() names the cause, and says what to do.
class error : public std::runtime_error {
  public:
    error(clinch_status status, const std::string &message) : std::runtime_error(message), status_(status) {}

    // One of the CLINCH_ERROR_ codes.
    clinch_status status() const noexcept { return status_; }

  private:
    clinch_status status_;
};

// Throws unless a function of clinch.h has succeeded.
inline void check(clinch_status status) {
    if (status != CLINCH_OK) throw error(status, clinch_error_message());
}

// Whether T can live on a device. A bool cannot, since a kernel may leave any bits in it, and nor can a host's pointer.
template <class T>
inline constexpr bool is_element = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                                   !std::is_member_pointer_v<T> && !std::is_same_v<std::remove_cv_t<T>, bool>;
template <class T, std::size_t Width> inline constexpr bool is_element<std::array<T, Width>> = is_element<T>;

namespace detail {

// Calls a function of clinch.h whose last parameter receives a result, and gives that.
template <class Result, class Function, class... Arguments> Result get(Function function, Arguments... arguments) {
    Result result{};
    check(function(arguments..., &result));
    return result;
}

template <class Handle> class owner {
  public:
    owner() noexcept = default;
    // Takes over a handle of clinch.h.
    explicit owner(Handle handle) noexcept : handle_(handle) {}
    owner(const owner &) = delete;
    owner(owner &&other) noexcept : handle_(other.release()) {}
    owner &operator=(const owner &) = delete;
    owner &operator=(owner &&other) noexcept {
        owner old(std::exchange(handle_, other.release()));
        return *this;
    }
    ~owner() {
        if (handle_.id != 0) clinch_release(handle_.id);
    }

    // False if it is empty.
    explicit operator bool() const noexcept { return handle_.id != 0; }

    // The handle, for clinch.h. It is null if this is empty.
    Handle handle() const noexcept { return handle_; }

    // Gives up the handle, which the caller must then release.
    [[nodiscard]] Handle release() noexcept { return std::exchange(handle_, Handle{}); }

  private:
    Handle handle_{};
};

template <class T> struct element {
    static_assert(is_element<T>, "a device's element must be trivially copyable, and neither a bool nor a pointer");
    static constexpr std::size_t size = sizeof(T);

    // The size of `count` elements. It does not wrap around, so a count that is too large gives an error.
    static constexpr std::size_t bytes(std::size_t count) noexcept {
        return count > SIZE_MAX / size ? SIZE_MAX : count * size;
    }
};

// A scalar, or the std::array that stands for one of OpenCL's vectors or for a pixel.
template <class T> struct vector_of {
    using scalar = T;
    static constexpr std::size_t width = 1;
};

template <class T, std::size_t Width> struct vector_of<std::array<T, Width>> {
    using scalar = T;
    static constexpr std::size_t width = Width;
};

// The built-in type of OpenCL C that T stands for. It is empty for any other, of which only the size is compared.
template <class T> std::string type_name() {
    using scalar = typename vector_of<T>::scalar;
    constexpr std::size_t width = vector_of<T>::width;
    constexpr std::size_t size = sizeof(scalar);
    std::string name;
    if (!std::is_arithmetic_v<scalar> || size > 8 || width > 16 || (width & (width - 1)) != 0) return name;
    if (std::is_floating_point_v<scalar>) {
        name = size == 4 ? "float" : "double";
    } else {
        // OpenCL's char has a sign, whether or not the host's has.
        name = std::is_unsigned_v<scalar> && !std::is_same_v<scalar, char> ? "u" : "";
        name += size == 1 ? "char" : size == 2 ? "short" : size == 4 ? "int" : "long";
    }
    return width == 1 ? name : name + std::to_string(width);
}

} // namespace detail
} // namespace clinch

#endif
