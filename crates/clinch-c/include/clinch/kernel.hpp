// Programs, and kernels with typed signatures.

#ifndef CLINCH_KERNEL_HPP
#define CLINCH_KERNEL_HPP

#include "memory.hpp"

#include <cstring>

namespace clinch {

// The work items of a launch: a number, or {x, y} or {x, y, z}.
class grid {
  public:
    grid(std::size_t x) noexcept : raw_{1, {x, 1, 1}, {}, {}} {}
    grid(std::size_t x, std::size_t y) noexcept : raw_{2, {x, y, 1}, {}, {}} {}
    grid(std::size_t x, std::size_t y, std::size_t z) noexcept : raw_{3, {x, y, z}, {}, {}} {}
    explicit grid(const clinch_grid &raw) noexcept : raw_(raw) {}

    // The same work items in groups of this size, which must divide the global size.
    [[nodiscard]] grid with_local(std::size_t x, std::size_t y = 1, std::size_t z = 1) const noexcept {
        grid other = *this;
        set(other.raw_.local, x, y, z);
        return other;
    }

    // As many work items, with ids that start here.
    [[nodiscard]] grid with_offset(std::size_t x, std::size_t y = 0, std::size_t z = 0) const noexcept {
        grid other = *this;
        set(other.raw_.offset, x, y, z);
        return other;
    }

    std::size_t global(std::size_t axis) const noexcept { return axis < raw_.dimensions ? raw_.global[axis] : 1; }
    std::size_t items() const noexcept { return global(0) * global(1) * global(2); }

    // The number of work groups. Without a local size it is CLINCH_REFUSE, so a rule that gives it demands one.
    std::size_t groups() const noexcept {
        std::size_t group = 1;
        for (std::size_t axis = 0; axis < raw_.dimensions && axis < 3; ++axis) group *= raw_.local[axis];
        return group == 0 ? CLINCH_REFUSE : items() / group;
    }

    const clinch_grid &raw() const noexcept { return raw_; }

  private:
    static void set(std::size_t *sides, std::size_t x, std::size_t y, std::size_t z) noexcept {
        sides[0] = x;
        sides[1] = y;
        sides[2] = z;
    }

    clinch_grid raw_;
};

// A compute lane. Kernels on different lanes can run side by side, and results are still those of program order.
class lane : public detail::owner<clinch_lane> {
  public:
    using owner::owner;
};

namespace detail {

// A type in a signature that is also the type of its argument. Its constructors say what may be passed.
template <std::uint32_t Role, class T, std::size_t Size = element<T>::size> struct marker {
    static constexpr std::uint32_t role = Role;
    static constexpr std::size_t size = Size;
    using element_type = T;

    clinch_arg raw;
};

inline clinch_arg memory_arg(clinch_range range) noexcept { return {CLINCH_ARG_MEMORY, range, nullptr, 0}; }

template <std::uint32_t Role, class T> struct read_pointer : marker<Role, T> {
    read_pointer(const buffer<T> &memory) noexcept : marker<Role, T>{memory_arg(memory.range())} {}
    read_pointer(const mirror<T> &memory) noexcept : marker<Role, T>{memory_arg(memory.range())} {}
    read_pointer(const view<T> &memory) noexcept : marker<Role, T>{memory_arg(memory.range())} {}
    read_pointer(const view<const T> &memory) noexcept : marker<Role, T>{memory_arg(memory.range())} {}
    read_pointer(std::nullptr_t) noexcept : marker<Role, T>{clinch_arg_null()} {}
};

template <std::uint32_t Role, class T> struct written_pointer : marker<Role, T> {
    written_pointer(buffer<T> &memory) noexcept : marker<Role, T>{memory_arg(memory.range())} {}
    written_pointer(mirror<T> &memory) noexcept : marker<Role, T>{memory_arg(memory.range())} {}
    written_pointer(const view<T> &memory) noexcept : marker<Role, T>{memory_arg(memory.range())} {}
    written_pointer(std::nullptr_t) noexcept : marker<Role, T>{clinch_arg_null()} {}
};

template <std::uint32_t Role, std::size_t D, layering L> struct read_image : marker<Role, char[1], D> {
    template <class Pixel>
    read_image(const image<Pixel, D, L> &pixels) noexcept : marker<Role, char[1], D>{memory_arg(pixels.range())} {}
};

template <std::uint32_t Role, std::size_t D, layering L> struct written_image : marker<Role, char[1], D> {
    template <class Pixel>
    written_image(image<Pixel, D, L> &pixels) noexcept : marker<Role, char[1], D>{memory_arg(pixels.range())} {}
};

} // namespace detail

// The parameters of a signature. Any other type is passed by value.

// A pointer to const. It takes a buffer, a view or a mirror, or nullptr if it is optional.
template <class T> using in = detail::read_pointer<CLINCH_ROLE_IN, T>;
// A pointer that lacks const, through which the kernel only reads.
template <class T> using assume_in = detail::read_pointer<CLINCH_ROLE_ASSUME_IN, T>;
// A pointer through which the kernel writes all of its extent, and reads nothing first.
template <class T> using out = detail::written_pointer<CLINCH_ROLE_OUT, T>;
// A pointer through which the kernel reads and writes.
template <class T> using in_out = detail::written_pointer<CLINCH_ROLE_IN_OUT, T>;

// A pointer to local memory. It takes the number of elements.
template <class T> struct local : detail::marker<CLINCH_ROLE_LOCAL, T> {
    local(std::size_t count) noexcept : detail::marker<CLINCH_ROLE_LOCAL, T>{clinch_arg_local(count)} {}
};

// A read_only, write_only or read_write image.
template <std::size_t D, layering L = layering::single>
using in_image = detail::read_image<L == layering::single ? CLINCH_ROLE_IN_IMAGE : CLINCH_ROLE_IN_IMAGE_ARRAY, D, L>;
template <std::size_t D, layering L = layering::single>
using out_image =
    detail::written_image<L == layering::single ? CLINCH_ROLE_OUT_IMAGE : CLINCH_ROLE_OUT_IMAGE_ARRAY, D, L>;
template <std::size_t D, layering L = layering::single>
using in_out_image =
    detail::written_image<L == layering::single ? CLINCH_ROLE_IN_OUT_IMAGE : CLINCH_ROLE_IN_OUT_IMAGE_ARRAY, D, L>;

namespace detail {

template <std::uint32_t Role, class T, std::size_t Size> std::true_type is_marker(const marker<Role, T, Size> *);
std::false_type is_marker(const void *);

// How a type of a signature is declared, passed, and shown to a rule. This is for a value.
template <class T, bool = decltype(is_marker(std::declval<T *>()))::value> struct parameter {
    static constexpr std::uint32_t role = CLINCH_ROLE_VALUE;
    static constexpr std::size_t size = element<T>::size;

    static std::string name() { return type_name<T>(); }
    static clinch_arg pass(const T &value) noexcept { return {CLINCH_ARG_VALUE, {}, &value, sizeof value}; }
    static T summarize(const clinch_summary &summary) noexcept {
        T value;
        std::memcpy(&value, summary.value, sizeof value);
        return value;
    }
};

template <class Marker> struct parameter<Marker, true> {
    static constexpr std::uint32_t role = Marker::role;
    static constexpr std::size_t size = Marker::size;

    static std::string name() { return type_name<typename Marker::element_type>(); }
    static clinch_arg pass(const Marker &argument) noexcept { return argument.raw; }
    static std::size_t summarize(const clinch_summary &summary) noexcept { return summary.count; }
};

template <> struct parameter<sampler, false> {
    static constexpr std::uint32_t role = CLINCH_ROLE_SAMPLER;
    static constexpr std::size_t size = 0;

    static std::string name() { return {}; }
    static clinch_arg pass(const sampler &argument) noexcept { return clinch_arg_sampler(argument.handle()); }
    static std::size_t summarize(const clinch_summary &summary) noexcept { return summary.count; }
};

} // namespace detail

// A kernel with these parameters, from program::kernel. Any number of threads can launch it at once.
template <class... Parameters> class kernel : public detail::owner<clinch_kernel> {
  public:
    using owner::owner;

    // Runs the kernel after the earlier commands that conflict with its arguments, and returns at once.
    void operator()(const grid &items, const Parameters &...arguments) const { submit(items, nullptr, arguments...); }

    // The same, with a future.
    [[nodiscard]] future<> launch(const grid &items, const Parameters &...arguments) const {
        clinch_future done{};
        submit(items, &done, arguments...);
        return future<>(done);
    }

    // Replaces the extent of a parameter, which is one element for each work item. The rule is a number, a function of
    // the grid, or a function of the grid and of each argument: its size, or its value. If it throws, the launch does.
    template <class Rule> [[nodiscard]] kernel extent(const char *parameter, Rule rule) && {
        return add_rule(clinch_kernel_extent, parameter, std::move(rule));
    }

    // Admits only launches for which such a function is true. The error for any other says that `wanted` is needed.
    template <class Rule> [[nodiscard]] kernel require(const char *wanted, Rule rule) && {
        return add_rule(clinch_kernel_require, wanted, std::move(rule));
    }

    // Admits only launches in this many dimensions, and with no offset.
    [[nodiscard]] kernel dimensions(std::size_t count) && {
        check(clinch_kernel_dimensions(handle(), count));
        return std::move(*this);
    }

    // Admits nullptr for a parameter.
    [[nodiscard]] kernel optional(const char *parameter) && {
        check(clinch_kernel_optional(handle(), parameter));
        return std::move(*this);
    }

    // Admits the same memory for two parameters, though one is written.
    [[nodiscard]] kernel may_alias(const char *first, const char *second) && {
        check(clinch_kernel_may_alias(handle(), first, second));
        return std::move(*this);
    }

    // The same kernel, launched on another lane.
    [[nodiscard]] kernel on(const lane &other) const {
        return kernel(detail::get<clinch_kernel>(clinch_kernel_on, handle(), other.handle()));
    }

    std::size_t max_group_size() const { return detail::get<std::size_t>(clinch_kernel_max_group_size, handle()); }

  private:
    void submit(const grid &items, clinch_future *done, const Parameters &...arguments) const {
        const std::array<clinch_arg, sizeof...(Parameters)> raw{{detail::parameter<Parameters>::pass(arguments)...}};
        check(clinch_launch(handle(), items.raw(), raw.data(), raw.size(), done));
    }

    template <class Rule, std::size_t... Index>
    static std::size_t judge(const Rule &rule, [[maybe_unused]] const grid &items,
                             [[maybe_unused]] const clinch_summary *arguments, std::index_sequence<Index...>) {
        if constexpr (std::is_integral_v<Rule>) {
            return static_cast<std::size_t>(rule);
        } else if constexpr (std::is_invocable_v<const Rule &, const grid &>) {
            return static_cast<std::size_t>(rule(items));
        } else {
            return static_cast<std::size_t>(rule(items, detail::parameter<Parameters>::summarize(arguments[Index])...));
        }
    }

    template <class Add, class Rule> kernel add_rule(Add add, const char *text, Rule rule) {
        const clinch_rule call = [](void *data, const clinch_grid *items,
                                    const clinch_summary *arguments) noexcept -> std::size_t {
            try {
                const Rule &kept = *static_cast<const Rule *>(data);
                return judge(kept, grid(*items), arguments, std::index_sequence_for<Parameters...>());
            } catch (...) {
                return CLINCH_REFUSE;
            }
        };
        const clinch_free destroy = [](void *data) { delete static_cast<Rule *>(data); };
        check(add(handle(), text, call, new Rule(std::move(rule)), destroy));
        return std::move(*this);
    }
};

// A built program, from context::build. Its kernels outlive it.
class program : public detail::owner<clinch_program> {
  public:
    using owner::owner;

    // Declares a kernel, whose parameters are compared with the driver's information.
    //
    // Device code can write anywhere, so this is where you vouch for it. In every launch that the declaration admits,
    // the kernel must keep to its roles, have no data race, and stay within each argument's extent.
    template <class... Parameters> [[nodiscard]] clinch::kernel<Parameters...> kernel(const char *name) const {
        constexpr std::size_t count = sizeof...(Parameters);
        // With one more entry, the list is never null, which would leave the roles to the driver.
        const std::array<std::string, count + 1> names{{detail::parameter<Parameters>::name()...}};
        std::array<clinch_parameter, count + 1> list{
            {{detail::parameter<Parameters>::role, detail::parameter<Parameters>::size, nullptr}...}};
        for (std::size_t index = 0; index < list.size(); ++index) list[index].type_name = names[index].c_str();
        return clinch::kernel<Parameters...>(
            detail::get<clinch_kernel>(clinch_kernel_declare, handle(), name, list.data(), count));
    }

    // What the compiler said, such as warnings.
    std::string log() const { return detail::get<const char *>(clinch_program_log, handle()); }
};

} // namespace clinch

#endif
