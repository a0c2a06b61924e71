// The results of commands in flight, and the host memory that those own.

#ifndef CLINCH_FUTURE_HPP
#define CLINCH_FUTURE_HPP

#include "core.hpp"

#include <chrono>
#include <cstdint>
#include <iterator>
#include <memory>
#include <string_view>
#include <vector>

namespace clinch {

// Host memory that its context's device reaches directly. Getting it is slow, so keep it for many transfers.
template <class T> class pinned : public detail::owner<clinch_host> {
  public:
    using value_type = T;

    pinned() noexcept = default;
    explicit pinned(clinch_host host) : owner(host) {
        void *data = nullptr;
        size_ = detail::get<std::size_t>(clinch_host_data, host, &data) / detail::element<T>::size;
        data_ = static_cast<T *>(data);
    }

    // After a move it is empty, so that no pointer to memory in flight can be had.
    std::size_t size() const noexcept { return handle().id == 0 ? 0 : size_; }
    T *data() noexcept { return handle().id == 0 ? nullptr : data_; }
    const T *data() const noexcept { return handle().id == 0 ? nullptr : data_; }
    T *begin() noexcept { return data(); }
    const T *begin() const noexcept { return data(); }
    T *end() noexcept { return data() + size(); }
    const T *end() const noexcept { return data() + size(); }
    T &operator[](std::size_t index) noexcept { return data()[index]; }
    const T &operator[](std::size_t index) const noexcept { return data()[index]; }

  private:
    T *data_ = nullptr;
    std::size_t size_ = 0;
};

namespace detail {

// How an owner of host memory goes to a command, and comes back. Neither copies its elements.
template <class Owner> struct host {
    static_assert(!std::is_reference_v<Owner>, "a transfer takes its memory along: pass std::move(it), or use "
                                               "write_from or read_into");
    static_assert(std::is_reference_v<Owner>, "a transfer takes a std::vector or a clinch::pinned");
};

template <class T, class Allocator> struct host<std::vector<T, Allocator>> {
    using vector = std::vector<T, Allocator>;
    using element_type = T;

    static clinch_host hand_over(vector &&elements) {
        auto *kept = new vector(std::move(elements));
        const clinch_free destroy = [](void *data) { delete static_cast<vector *>(data); };
        return get<clinch_host>(clinch_host_adopt, kept->data(), kept->size() * element<T>::size, kept, destroy);
    }

    static vector take_back(clinch_host handle) {
        const owner<clinch_host> memory(handle);
        auto *const kept = static_cast<vector *>(get<void *>(clinch_host_owner, handle));
        if (kept == nullptr) throw error(CLINCH_ERROR_INVALID, "the memory is no std::vector; use clinch_future_take");
        return std::move(*kept);
    }
};

template <class T> struct host<pinned<T>> {
    using element_type = T;

    static clinch_host hand_over(pinned<T> &&elements) { return elements.release(); }
    static pinned<T> take_back(clinch_host handle) { return pinned<T>(handle); }
};

} // namespace detail

// The result of a command. The command runs whether or not this is kept, and destroying it neither blocks nor cancels.
template <class T = void> class future : public detail::owner<clinch_future> {
  public:
    using owner::owner;

    // Blocks until the command is done, and throws if it has failed.
    void wait() const { check(clinch_future_wait(handle())); }

    // Like wait(), and gives the host memory of a transfer, which can be taken once.
    T get() {
        if constexpr (std::is_void_v<T>) {
            wait();
        } else {
            return detail::host<T>::take_back(detail::get<clinch_host>(clinch_future_take, handle()));
        }
    }

    // Whether the command is done, without blocking.
    [[nodiscard]] bool is_done() const { return detail::get<bool>(clinch_future_poll, handle()); }

    // Blocks until the command is done or the time is up, and says whether it is done.
    [[nodiscard]] bool wait_for(std::chrono::duration<double> limit) const {
        const double wanted = limit.count() * 1e9;
        const std::uint64_t nanoseconds = wanted >= 1e19 ? UINT64_MAX : wanted > 0 ? std::uint64_t(wanted) : 0;
        return detail::get<bool>(clinch_future_wait_for, handle(), nanoseconds);
    }

    // Has another thread call step(future<T>) once the command is done, also if it has failed. The future that this
    // gives is done once the step has returned and been destroyed. It fails if the command has, or the step throws.
    template <class Step> future<void> then(Step step) && {
        struct state {
            future done;
            Step step;
        };
        const clinch_callback run = [](void *data, clinch_status) noexcept -> const char * {
            const std::unique_ptr<state> taken(static_cast<state *>(data));
            try {
                taken->step(std::move(taken->done));
                return nullptr;
            } catch (const std::exception &thrown) {
                static thread_local std::array<char, 1024> problem;
                problem[std::string_view(thrown.what()).copy(problem.data(), problem.size() - 1)] = '\0';
                return problem.data();
            } catch (...) {
                return "a step threw something that is no std::exception; catch it there";
            }
        };
        std::unique_ptr<state> kept(new state{std::move(*this), std::move(step)});
        future<void> after(detail::get<clinch_future>(clinch_future_then, kept->done.handle(), run, kept.get()));
        static_cast<void>(kept.release());
        return after;
    }
};

// Blocks until one of a container's futures is done, and gives its index. They may be of different contexts.
template <class Futures> std::size_t first_done(const Futures &futures) {
    std::vector<clinch_future> handles;
    handles.reserve(std::size(futures));
    for (const auto &each : futures) handles.push_back(each.handle());
    return detail::get<std::size_t>(clinch_future_first, handles.data(), handles.size());
}

// Holds commands back until it is opened. Destroying it unopened fails them.
class gate : public detail::owner<clinch_gate> {
  public:
    gate() noexcept = default;
    gate(clinch_gate handle, clinch_future opened) noexcept : owner(handle), opened_(opened) {}

    // For hold_until().
    const future<> &opened() const noexcept { return opened_; }
    void open() { check(clinch_gate_open(handle())); }

  private:
    future<> opened_;
};

} // namespace clinch

#endif
