// A matrix class whose operations return at once and chain.
//
// With plain OpenCL each matrix would keep lists of the events that read and wrote it, and every operation would have
// to merge those. Here an operand's const says whether it is read or written, and the order follows from that.

#include "example.hpp"

#include <clinch.hpp>

namespace {

const char *const source = R"(
    kernel void add(global const int *a, global const int *b, global int *sum) {
        size_t i = get_global_id(0);
        sum[i] = a[i] + b[i];
    }
    kernel void multiply(global const int *a, global const int *b, global int *product, uint inner) {
        size_t column = get_global_id(0), row = get_global_id(1), columns = get_global_size(0);
        int sum = 0;
        for (uint k = 0; k < inner; k++) sum += a[row * inner + k] * b[k * columns + column];
        product[row * columns + column] = sum;
    })";

using clinch::in;
using clinch::out;

class algebra {
  public:
    clinch::context gpu;
    clinch::program program = gpu.build(source);

    // A work item reads its elements before it writes its own, so the sum may be one of the operands.
    clinch::kernel<in<int>, in<int>, out<int>> add =
        program.kernel<in<int>, in<int>, out<int>>("add").may_alias("a", "sum").may_alias("b", "sum");

    // On a lane of its own, a product runs beside sums that have nothing to do with it.
    clinch::kernel<in<int>, in<int>, out<int>, unsigned> multiply =
        program.kernel<in<int>, in<int>, out<int>, unsigned>("multiply")
            .dimensions(2)
            .extent("a", [](const clinch::grid &g, auto, auto, auto, unsigned inner) { return g.global(1) * inner; })
            .extent("b", [](const clinch::grid &g, auto, auto, auto, unsigned inner) { return inner * g.global(0); })
            .on(gpu.lane());
};

class matrix {
  public:
    matrix(const algebra &with, unsigned rows, unsigned columns, std::vector<int> elements)
        : matrix(with, rows, columns, with.gpu.upload(std::move(elements))) {}

    matrix operator+(const matrix &other) const {
        matrix sum = zeros(rows_, columns_);
        with_->add(data_.size(), data_, other.data_, sum.data_);
        return sum;
    }

    matrix &operator+=(const matrix &other) {
        with_->add(data_.size(), data_, other.data_, data_);
        return *this;
    }

    matrix operator*(const matrix &other) const {
        matrix product = zeros(rows_, other.columns_);
        with_->multiply({other.columns_, rows_}, data_, other.data_, product.data_, columns_);
        return product;
    }

    clinch::future<std::vector<int>> elements() const { return data_.download(); }

  private:
    matrix(const algebra &with, unsigned rows, unsigned columns, clinch::buffer<int> data)
        : with_(&with), rows_(rows), columns_(columns), data_(std::move(data)) {}

    matrix zeros(unsigned rows, unsigned columns) const {
        return {*with_, rows, columns, with_->gpu.buffer<int>(std::size_t{rows} * columns)};
    }

    const algebra *with_;
    unsigned rows_, columns_;
    clinch::buffer<int> data_;
};

void example() {
    const algebra with;
    matrix a(with, 2, 3, {1, 2, 3, 4, 5, 6});
    const matrix b(with, 3, 2, {1, 0, 0, 1, 1, 1});

    // The temporaries are destroyed while their kernels are pending, and `a` is overwritten while it is being read.
    matrix c = (a + a) * b + a * b;
    a += a;
    auto before = c.elements();
    c += a * b;
    auto after = c.elements();

    expect(before.get() == std::vector{12, 15, 30, 33}, "the first download is 3ab");
    expect(after.get() == std::vector{20, 25, 50, 55}, "the second is 5ab");
}

} // namespace

int main() { return run(example); }
