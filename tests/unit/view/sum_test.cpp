#include "view/sum.h"

#include <gtest/gtest.h>

#include <cmath>
#include <list>

#include "support/random.h"
#include "support/stored_array.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

class Sums : public testing::Test {
 protected:
  // The values are BF16's, so that they do not depend on the dtype.
  Tensor array(const Shape& shape, Dtype dtype = Dtype::f32, IoMode io = IoMode::mmap) {
    std::string bytes;
    for (uint64_t i = 0, count = *element_count(shape); i < count; ++i) {
      if (dtype == Dtype::f32) append_bytes<uint16_t>(bytes, 0);
      append_bytes<uint16_t>(bytes, 0x3C00 | (random_.bits() & 0x83FF));
    }
    return arrays_.emplace_back(dtype, shape, bytes, io).view();
  }

  static std::string read(const Tensor& tensor, const std::string& steps) {
    return test::read_whole(TensorContent(apply_steps(tensor, parse_view(steps).steps)));
  }

  static std::vector<double> doubles_of(const Tensor& tensor) {
    const std::string bytes = read(tensor, ".f64");
    std::vector<double> values(bytes.size() / sizeof(double));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

  // Each slice is of a fresh sum, whose cache is empty. The whole is rounded apart from the sum.
  void check_slices(const Sum& sum) {
    const Tensor whole = tensor_of_sum(sum, Dtype::f32);
    const Shape shape = whole.layout.shape();
    const test::StoredArray stored(Dtype::f32, shape, read(whole, ".f32"));
    for (int round = 0; round < 12; ++round) {
      std::string steps;
      for (const uint64_t length : shape) {
        const uint64_t first = random_.below(length);
        steps += fmt::format("{}{}:{}:{}", steps.empty() ? "[" : ",", first,
                             first + 1 + random_.below(length), random_.one_of({1, 1, 3, 700}));
      }
      if (round == 0) steps = "[::-1";
      steps += random_.one_of({"].bf16", "].T.bf16", "].f16", "]"});
      ASSERT_TRUE(read(tensor_of_sum(sum, Dtype::f32), steps) == read(stored.view(), steps))
          << steps;
    }
  }

 private:
  test::Random random_{1};
  std::list<test::StoredArray> arrays_;
};

// At this rank a panel has 224 columns, so the matrix takes several, and several pieces of rows.
TEST_F(Sums, AProductAgreesWithPlainLoopsInEveryPanel) {
  constexpr uint64_t rows = 230, columns = 460, rank = 300;
  const Sum sum{.start = array({rows, columns}, Dtype::bf16),
                .products = {Product{array({rows, rank}), array({rank, columns}), 0.5}}};
  const std::vector<double> start = doubles_of(sum.start);
  const std::vector<double> left = doubles_of(sum.products[0].left);
  const std::vector<double> right = doubles_of(sum.products[0].right);
  const std::vector<double> found = doubles_of(tensor_of_sum(sum, Dtype::f64));
  for (size_t i = 0; i < found.size(); i += 97) {
    double dot = 0;
    for (size_t k = 0; k < rank; ++k)
      dot += left[i / columns * rank + k] * right[k * columns + i % columns];
    ASSERT_EQ(found[i], start[i] + dot / 2) << i;
  }
  check_slices(sum);
}

TEST_F(Sums, SlicesOfEveryKindHaveTheBytesOfTheWhole) {
  check_slices({.start = array({40, 7, 11}, Dtype::bf16, IoMode::pread),
                .products = {Product{array({40, 3}), array({3, 7, 11})}}});
  check_slices({.start = array({3, 20, 50}, Dtype::bf16),
                .products = {Product{array({3, 20, 2}), array({3, 2, 50}), 2, true}}});
  check_slices({.start = array({50, 900}),
                .addends = {Addend{array({50, 900})}, Addend{array({50, 900}, Dtype::bf16)}},
                .is_mean = true});
  check_slices(
      {.start = array({9, 70}), .replaced = ReplacedRows{array({2, 70}), {{7, 0}, {2, 1}}}});
}

TEST_F(Sums, EveryLineGetsItsMagnitude) {
  constexpr uint64_t rows = 520, columns = 530;
  for (const bool by_columns : {false, true}) {
    const Sum sum{.start = array({rows, columns}, Dtype::bf16),
                  .products = {Product{array({rows, 2}), array({2, columns})}},
                  .magnitudes = Magnitudes{array({by_columns ? columns : rows}), by_columns}};
    const std::vector<double> wanted = doubles_of(sum.magnitudes->norms);
    const std::vector<double> found = doubles_of(apply_steps(
        tensor_of_sum(sum, Dtype::f32), parse_view(by_columns ? ".T.l2" : ".l2").steps));
    for (size_t i = 0; i < wanted.size(); ++i) ASSERT_NEAR(found[i], std::abs(wanted[i]), 1e-6);
    check_slices(sum);
  }
}

}  // namespace
}  // namespace stfs
