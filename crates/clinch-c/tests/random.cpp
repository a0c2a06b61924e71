// Seeded random programs through clinch.h, misuse included, compared with a model in plain vectors.
//
// Before each call the model lists what is wrong with it. The call must then fail with one of those codes and change
// nothing, or succeed if the list is empty. CLINCH_PROGRAMS and CLINCH_SEED say which programs run.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <clinch.h>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <random>
#include <thread>
#include <vector>

namespace {

using ints = std::vector<int>;

unsigned long current_seed;
// Functions that the library has been given and has yet to call.
std::atomic<int> calls_owed;
std::map<clinch_status, int> statuses_seen;

void expect(bool holds, int line) {
    if (holds) return;
    std::fprintf(stderr, "seed %lu fails at line %d. The latest error: %s\n", current_seed, line,
                 clinch_error_message());
    std::_Exit(EXIT_FAILURE);
}

#define EXPECT(condition) expect(condition, __LINE__)
#define OK(call) expect((call) == CLINCH_OK, __LINE__)
#define SUCCEEDS(call) succeeds(call, __LINE__)

// A context, with its kernels on two lanes.
struct rig {
    clinch_context context{};
    clinch_kernel add[2]{}, successor[2]{};

    explicit rig(std::uint64_t flags) {
        const char *const source = "kernel void add(global int *x, int by) { x[get_global_id(0)] += by; }"
                                   "kernel void successor(global const int *x, global int *y) { y[get_global_id(0)] = "
                                   "x[get_global_id(0)] + 1; }";
        const clinch_options options{sizeof options, {}, flags, 0, 0, 0};
        const clinch_parameter in_and_out[] = {{CLINCH_ROLE_IN, 4, "int"}, {CLINCH_ROLE_OUT, 4, "int"}};
        clinch_program program;
        clinch_lane lane;
        OK(clinch_context_open(&options, &context));
        OK(clinch_program_build(context, source, nullptr, &program));
        OK(clinch_kernel_declare(program, "add", nullptr, 0, &add[0]));
        OK(clinch_kernel_declare(program, "successor", in_and_out, 2, &successor[0]));
        OK(clinch_kernel_may_alias(successor[0], "x", "y"));
        OK(clinch_lane_create(context, &lane));
        OK(clinch_kernel_on(add[0], lane, &add[1]));
        OK(clinch_kernel_on(successor[0], lane, &successor[1]));
        OK(clinch_release(lane.id));
        OK(clinch_release(program.id));
    }

    // A thread of the library's may hold a buffer for a moment after its last command is done.
    void expect_no_memory() const {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
        for (std::uint64_t bytes = 1; bytes != 0; std::this_thread::yield()) {
            OK(clinch_context_trim(context));
            OK(clinch_context_counter(context, CLINCH_COUNTER_DEVICE_BYTES, &bytes));
            EXPECT(std::chrono::steady_clock::now() < deadline);
        }
    }

    void release() const {
        for (const auto id : {context.id, add[0].id, add[1].id, successor[0].id, successor[1].id})
            OK(clinch_release(id));
    }
};

enum class kind { buffer, mirror, image };

struct memory {
    std::uint64_t id;
    kind what;
    const rig *home;
    ints values;
    bool is_released = false;
    int readers = 0, editors = 0;
};

// A range as it is passed, and what it stands for if it is good.
struct operand {
    clinch_range range;
    memory *model;
    std::size_t count;

    int *begin() const { return model->values.data() + range.start; }
    ints values() const { return {begin(), begin() + count}; }
    bool is(kind what) const { return model->what == what; }
};

struct open_guard {
    clinch_guard handle;
    operand of;
    int *data;
    bool edits;
};

struct download {
    clinch_future future;
    ints expected;
};

class program {
  public:
    program(const rig *rigs, unsigned long seed) : rigs_(rigs), random_(seed) {}

    void run() {
        using step = void (program::*)();
        static const step steps[] = {
            &program::create,    &program::create,         &program::release, &program::write, &program::read,
            &program::upload,    &program::start_download, &program::fill,    &program::copy,  &program::add,
            &program::successor, &program::resize,         &program::open,    &program::close, &program::race};
        create();
        create();
        create();
        for (std::size_t left = 10 + below(60); left > 0; --left) {
            faults_.clear();
            (this->*steps[below(std::size(steps))])();
        }
        faults_.clear();
        while (!guards_.empty()) close();
        for (memory &each : memories_) {
            if (each.is_released) continue;
            if (each.what != kind::mirror) {
                ints values(each.values.size());
                OK(clinch_read({each.id, 0, CLINCH_REST}, values.data(), values.size() * sizeof(int)));
                EXPECT(values == each.values);
            } else {
                open({{each.id, 0, CLINCH_REST}, &each, each.values.size()}, false);
                close();
            }
            OK(clinch_release(each.id));
        }
        for (const download &each : downloads_) finish(each);
    }

  private:
    std::size_t below(std::size_t limit) { return random_() % limit; }
    bool one_in(std::size_t many) { return below(many) == 0; }
    int value() { return static_cast<int>(below(1000)); }

    ints values(std::size_t count) {
        ints made(count);
        std::generate(made.begin(), made.end(), [next = value()]() mutable { return next++; });
        return made;
    }

    void fault_if(bool is_wrong, clinch_status status) {
        if (is_wrong) faults_.push_back(status);
    }

    bool succeeds(clinch_status status, int line) {
        const bool is_listed = std::find(faults_.begin(), faults_.end(), status) != faults_.end();
        const bool is_expected = faults_.empty() ? status == CLINCH_OK : is_listed;
        if (!is_expected) std::fprintf(stderr, "status %d, with %d faults listed\n", status, int(faults_.size()));
        expect(is_expected, line);
        ++statuses_seen[status];
        return status == CLINCH_OK;
    }

    // Mostly one that is live, and a mirror if that is wanted.
    memory &choose(bool wants_mirror = false) {
        for (;;) {
            memory &model = memories_[below(memories_.size())];
            if ((!model.is_released && (!wants_mirror || model.what == kind::mirror)) || one_in(20)) return model;
        }
    }

    // Mostly a good range. With `count`, it has that many elements if it can. A command takes only whole mirrors and
    // images.
    operand pick(bool writes, bool is_for_command = true, std::size_t count = CLINCH_REST) {
        memory &model = choose();
        const std::size_t size = model.values.size();
        const bool may_be_part = model.what == kind::buffer || !is_for_command || one_in(10);
        operand picked{{model.id, 0, CLINCH_REST}, &model, size};
        if (may_be_part && (count <= size || one_in(2))) {
            picked.count = count <= size ? count : below(size + 1);
            picked.range = {model.id, below(size - picked.count + 1), picked.count};
        }
        if (one_in(25)) {
            const std::uint64_t bad[] = {0, model.home->context.id, model.home->add[0].id, random_() | 1ULL << 60};
            picked.range.id = bad[below(std::size(bad))];
            faults_.push_back(CLINCH_ERROR_HANDLE);
        } else if (one_in(25)) {
            picked.range.count = one_in(2) ? size + 1 : SIZE_MAX / 2;
            faults_.push_back(CLINCH_ERROR_SIZE);
        }
        fault_if(model.is_released, CLINCH_ERROR_HANDLE);
        fault_if(model.editors > 0 || (writes && model.readers > 0), CLINCH_ERROR_BUSY);
        fault_if(is_for_command && model.what != kind::buffer && picked.count != size, CLINCH_ERROR_INVALID);
        return picked;
    }

    operand pick_for_transfer(bool writes) {
        const operand picked = pick(writes);
        fault_if(picked.is(kind::mirror), CLINCH_ERROR_INVALID);
        return picked;
    }

    std::size_t count_for(const operand &range) {
        const bool is_wrong = one_in(20);
        fault_if(is_wrong, CLINCH_ERROR_SIZE);
        return range.count + (is_wrong ? 1 : 0);
    }

    // Host memory of any kind with these contents.
    clinch_host host_with(const ints &contents) {
        clinch_host host;
        std::size_t size = contents.size() * sizeof(int);
        if (one_in(2)) {
            auto *const kept = new ints(contents);
            const clinch_free free = [](void *data) {
                delete static_cast<ints *>(data);
                --calls_owed;
            };
            ++calls_owed;
            OK(clinch_host_adopt(kept->data(), size, kept, free, &host));
            return host;
        }
        void *data;
        OK(one_in(2) ? clinch_host_allocate(size, &host) : clinch_host_pinned(rigs_[below(2)].context, size, &host));
        OK(clinch_host_data(host, &data, &size));
        std::copy(contents.begin(), contents.end(), static_cast<int *>(data));
        return host;
    }

    void create() {
        const std::size_t counts[] = {0, 1, 64, 64, 1000, 1000, 70000, 300000};
        memory made{0, static_cast<kind>(one_in(2) ? 0 : below(3)), &rigs_[one_in(6) ? 1 - favourite_ : favourite_],
                    ints(counts[below(std::size(counts))])};
        const clinch_context context = made.home->context;
        if (made.what == kind::image) {
            const std::size_t sides[] = {8, 8};
            clinch_image image;
            made.values.assign(64, 0);
            OK(clinch_image_create(context, sides, 2, CLINCH_CHANNEL_U8, 4, 0, &image));
            made.id = image.id;
        } else if (made.what == kind::mirror) {
            clinch_mirror mirror;
            made.values = values(made.values.size());
            OK(clinch_mirror_create(context, sizeof(int), &mirror));
            OK(clinch_mirror_append(mirror, made.values.data(), made.values.size() * sizeof(int)));
            made.id = mirror.id;
        } else {
            clinch_buffer buffer;
            const bool is_uploaded = one_in(2);
            if (is_uploaded) made.values = values(made.values.size());
            OK(is_uploaded ? clinch_buffer_upload(context, host_with(made.values), sizeof(int), &buffer, nullptr)
                           : clinch_buffer_create(context, made.values.size(), sizeof(int), &buffer));
            made.id = buffer.id;
        }
        memories_.push_back(std::move(made));
    }

    void release() {
        memory &model = choose();
        fault_if(model.is_released, CLINCH_ERROR_HANDLE);
        SUCCEEDS(clinch_release(model.id));
        model.is_released = true;
    }

    void write() {
        const operand target = pick_for_transfer(true);
        const ints data = values(count_for(target));
        if (SUCCEEDS(clinch_write(target.range, data.data(), data.size() * sizeof(int)))) {
            std::copy(data.begin(), data.end(), target.begin());
        }
    }

    void read() {
        const operand source = pick_for_transfer(false);
        ints data(count_for(source));
        if (SUCCEEDS(clinch_read(source.range, data.data(), data.size() * sizeof(int))))
            EXPECT(data == source.values());
    }

    void upload() {
        const operand target = pick_for_transfer(true);
        const ints data = values(count_for(target));
        const clinch_host host = host_with(data);
        clinch_future future{};
        if (SUCCEEDS(clinch_upload(target.range, host, one_in(2) ? &future : nullptr))) {
            std::copy(data.begin(), data.end(), target.begin());
        }
        EXPECT(clinch_release(host.id) == CLINCH_ERROR_HANDLE);
        if (future.id != 0) downloads_.push_back({future, data});
    }

    // Now and then the download waits behind a gate, which opens only after it has been seen to wait.
    void start_download() {
        const operand source = pick_for_transfer(false);
        const clinch_host host = one_in(2) ? host_with(ints(count_for(source))) : clinch_host{};
        clinch_gate gate{};
        clinch_future future, opened;
        if (faults_.empty() && source.model->readers == 0 && source.count > 0 && one_in(3)) {
            OK(clinch_gate_create(source.model->home->context, &gate, &opened));
            OK(clinch_hold_until(source.range, opened));
            OK(clinch_release(opened.id));
        }
        if (SUCCEEDS(clinch_download(source.range, host, &future))) downloads_.push_back({future, source.values()});
        if (gate.id == 0) return;
        bool is_done = true;
        OK(clinch_future_poll(future, &is_done));
        EXPECT(!is_done);
        OK(clinch_gate_open(gate));
        OK(clinch_release(gate.id));
    }

    // Checks the memory of a transfer, on this thread or in a callback, or leaves it unseen.
    void finish(const download &transfer) {
        const clinch_callback check = [](void *data, clinch_status status) -> const char * {
            const auto *const kept = static_cast<download *>(data);
            clinch_host host;
            void *start;
            std::size_t size;
            OK(status);
            OK(clinch_future_take(kept->future, &host));
            OK(clinch_host_data(host, &start, &size));
            EXPECT(ints(static_cast<int *>(start), static_cast<int *>(start) + size / sizeof(int)) == kept->expected);
            OK(clinch_release(host.id));
            OK(clinch_release(kept->future.id));
            delete kept;
            --calls_owed;
            return nullptr;
        };
        if (one_in(5)) return OK(clinch_release(transfer.future.id));
        ++calls_owed;
        auto *const kept = new download(transfer);
        if (one_in(2)) return OK(clinch_future_then(transfer.future, check, kept, nullptr));
        const clinch_status status = clinch_future_wait(transfer.future);
        check(kept, status);
    } // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): `check` deletes what it is given

    void fill() {
        const operand target = pick_for_transfer(true);
        const int element = value();
        if (SUCCEEDS(clinch_fill(target.range, &element, sizeof element, nullptr))) {
            std::fill_n(target.begin(), target.count, element);
        }
    }

    void copy() {
        const operand source = pick(false), target = pick(true, true, source.count);
        const bool are_buffers = source.is(kind::buffer) && target.is(kind::buffer);
        fault_if(source.count != target.count, CLINCH_ERROR_SIZE);
        fault_if(target.is(kind::mirror) || (target.is(kind::image) && !source.is(kind::buffer)), CLINCH_ERROR_INVALID);
        fault_if(!are_buffers && source.model->home != target.model->home, CLINCH_ERROR_WRONG_CONTEXT);
        if (SUCCEEDS(clinch_copy(target.range, source.range, nullptr))) {
            const ints copied = source.values();
            std::copy(copied.begin(), copied.end(), target.begin());
        }
    }

    static clinch_status launch_add(clinch_kernel kernel, const operand &target, std::size_t items, int amount) {
        const clinch_arg arguments[] = {clinch_arg_memory(target.range), clinch_arg_value(&amount, sizeof amount)};
        // With one size of group, a driver compiles each kernel only once.
        clinch_grid grid = clinch_grid_1d(items);
        grid.local[0] = 1;
        return clinch_launch(kernel, grid, arguments, 2, nullptr);
    }

    void add() {
        const operand target = pick(true);
        const rig &home = one_in(20) ? rigs_[below(2)] : *target.model->home;
        const std::size_t items = count_for(target);
        const int amount = value();
        fault_if(target.is(kind::image), CLINCH_ERROR_SIGNATURE);
        fault_if(&home != target.model->home, CLINCH_ERROR_WRONG_CONTEXT);
        if (SUCCEEDS(launch_add(home.add[below(2)], target, items, amount))) {
            std::for_each(target.begin(), target.begin() + items, [&](int &each) { each += amount; });
        }
    }

    void successor() {
        const operand source = pick(false), target = pick(true, true, source.count);
        const clinch_range &from = source.range, &to = target.range;
        fault_if(source.is(kind::image) || target.is(kind::image), CLINCH_ERROR_SIGNATURE);
        fault_if(source.model->home != target.model->home, CLINCH_ERROR_WRONG_CONTEXT);
        fault_if(source.count < target.count, CLINCH_ERROR_SIZE);
        fault_if(from.id == to.id && (from.start != to.start || from.count != to.count), CLINCH_ERROR_INVALID);
        const clinch_arg arguments[] = {clinch_arg_memory(from), clinch_arg_memory(to)};
        clinch_grid grid = clinch_grid_1d(target.count);
        grid.local[0] = 1;
        if (SUCCEEDS(clinch_launch(target.model->home->successor[below(2)], grid, arguments, 2, nullptr))) {
            std::transform(source.begin(), source.begin() + target.count, target.begin(), [](int x) { return x + 1; });
        }
    }

    void resize() {
        memory &model = choose(true);
        fault_if(model.is_released || model.what != kind::mirror, CLINCH_ERROR_HANDLE);
        fault_if(model.readers + model.editors > 0, CLINCH_ERROR_BUSY);
        const ints more = values(below(2000));
        if (one_in(2)) {
            if (SUCCEEDS(clinch_mirror_resize({model.id}, more.size()))) model.values.resize(more.size());
        } else if (SUCCEEDS(clinch_mirror_append({model.id}, more.data(), more.size() * sizeof(int)))) {
            model.values.insert(model.values.end(), more.begin(), more.end());
        }
    }

    void open() {
        const bool edits = one_in(2);
        const operand range = pick(edits, false);
        fault_if(range.is(kind::image), CLINCH_ERROR_INVALID);
        open(range, edits);
    }

    void open(const operand &range, bool edits) {
        clinch_guard guard;
        void *data;
        std::size_t count;
        if (!SUCCEEDS(clinch_guard_open(range.range, edits ? CLINCH_EDIT : CLINCH_READ, &guard, &data, &count))) return;
        EXPECT(count == range.count);
        ++(edits ? range.model->editors : range.model->readers);
        guards_.push_back({guard, range, static_cast<int *>(data), edits});
    }

    // The elements are used only now, after whatever was tried meanwhile, and perhaps after their owner's release.
    void close() {
        if (guards_.empty()) return;
        const open_guard guard = guards_.front();
        guards_.pop_front();
        EXPECT(ints(guard.data, guard.data + guard.of.count) == guard.of.values());
        if (guard.edits) {
            const ints edited = values(guard.of.count);
            std::copy(edited.begin(), edited.end(), guard.data);
            std::copy(edited.begin(), edited.end(), guard.of.begin());
        }
        --(guard.edits ? guard.of.model->editors : guard.of.model->readers);
        OK(clinch_release(guard.handle.id));
        EXPECT(clinch_release(guard.handle.id) == CLINCH_ERROR_HANDLE);
    }

    // Two threads add to one range with no lock of their own, while this one may release it.
    void race() {
        const operand target = pick(true);
        if (!faults_.empty() || target.is(kind::image) || target.count > 1000) return;
        const bool releases = one_in(4);
        const auto work = [&](clinch_kernel kernel) {
            for (int turn = 0; turn < 10; ++turn) {
                const clinch_status status = launch_add(kernel, target, target.count, 1);
                EXPECT(status == CLINCH_OK || (releases && status == CLINCH_ERROR_HANDLE));
            }
        };
        std::thread first(work, target.model->home->add[0]), second(work, target.model->home->add[1]);
        if (releases) OK(clinch_release(target.range.id));
        first.join();
        second.join();
        target.model->is_released = releases;
        std::for_each(target.begin(), target.begin() + target.count, [](int &each) { each += 20; });
    }

    const rig *rigs_;
    std::mt19937_64 random_;
    std::size_t favourite_ = below(2);
    std::deque<memory> memories_;
    std::deque<open_guard> guards_;
    std::vector<download> downloads_;
    std::vector<clinch_status> faults_;
};

unsigned long setting(const char *name, unsigned long otherwise) {
    const char *const text = std::getenv(name);
    return text != nullptr ? std::strtoul(text, nullptr, 10) : otherwise;
}

} // namespace

int main() {
    const rig rigs[] = {rig(0), rig(CLINCH_OPTION_SEPARATE_MEMORY)};
    const std::size_t handles = clinch_live_handles();
    const unsigned long first = setting("CLINCH_SEED", 0), count = setting("CLINCH_PROGRAMS", 300);
    for (current_seed = first; current_seed < first + count; ++current_seed) {
        program(rigs, current_seed).run();
        for (const rig &each : rigs) OK(clinch_context_finish(each.context));
        EXPECT(calls_owed == 0 && clinch_live_handles() == handles);
        for (const rig &each : rigs) each.expect_no_memory();
    }
    for (const rig &each : rigs) each.release();
    EXPECT(clinch_live_handles() == 0);
    for (const auto &[status, times] : statuses_seen) std::printf("status %d: %d calls\n", status, times);
    return EXIT_SUCCESS;
}
