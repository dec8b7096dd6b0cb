#include "tensor/kernels/sum.h"

#include <bit>
#include <cmath>

#include "base/bytes.h"
#include "base/checked.h"
#include "support/random.h"
#include "support/scalar_twins.h"

namespace stfs {
namespace {

STFS_ON_EVERY_TARGET(Summing);

// Mostly ordinary numbers, with every kind of odd one among them.
template <class Real>
std::vector<Real> operands(test::Random& random, size_t count) {
  std::vector<Real> values(count);
  for (Real& value : values) {
    value = static_cast<Real>(random.between(-1'000'000, 1'000'000)) / 7919;
    if (random.below(300) > 0) continue;
    value = random.one_of<Real>({INFINITY, -INFINITY, -0.0F, 3.39e38F, 1e-40F, NAN,
                                 std::bit_cast<float>(0x7FFFFFFFU), std::bit_cast<float>(~0U)});
  }
  return values;
}

template <class T>
std::byte* start_of(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

uint64_t code_in(const std::vector<std::byte>& array, Dtype dtype, size_t position) {
  uint64_t code = 0;
  std::memcpy(&code, &array[position * width_of(dtype)], width_of(dtype));
  return code;
}

template <class Real>
void check_product(test::Random& random, Dtype dtype) {
  const size_t rows = 1 + random.below(15), columns = 1 + random.below(70);
  const size_t rank = 1 + random.below(9), first = random.below(40);
  const size_t in_step = columns + random.below(3), out_step = columns + random.below(3);
  std::vector<Real> left = operands<Real>(random, rows * rank);
  std::vector<Real> right = operands<Real>(random, rank * (first + columns));
  std::vector<Real> strips(rank * round_up(first + columns, strip_width));
  cut_into_strips(dtype, start_of(right), rank, first + columns, start_of(strips));
  std::vector<std::byte> in;
  for (const Real value : operands<Real>(random, rows * in_step)) {
    const uint64_t code = test::nearest_code(dtype, value);
    std::ranges::copy(std::as_bytes(std::span(&code, 1)).first(width_of(dtype)),
                      std::back_inserter(in));
  }
  std::vector<std::byte> out(rows * out_step * width_of(dtype));
  add_product({dtype, rows, columns, rank, -0.3, start_of(left), start_of(strips), first, in.data(),
               in_step, out.data(), out_step});

  for (size_t i = 0; i < rows; ++i) {
    for (size_t j = 0; j < columns; ++j) {
      Real dot = 0;
      for (size_t k = 0; k < rank; ++k)
        dot = std::fma(left[i * rank + k], right[k * (first + columns) + first + j], dot);
      const auto start =
          static_cast<Real>(test::value_of(dtype, code_in(in, dtype, i * in_step + j)));
      const Real sum = std::fma(dot, static_cast<Real>(-0.3), start);
      ASSERT_EQ(code_in(out, dtype, i * out_step + j),
                test::nearest_code(dtype, std::isnan(sum) ? NAN : sum));
    }
    for (size_t j = columns; j < out_step; ++j) ASSERT_EQ(code_in(out, dtype, i * out_step + j), 0);
  }
}

TEST_P(Summing, AProductHasTheBitsOfPlainLoops) {
  test::Random random(1);
  for (int round = 0; round < 30; ++round) {
    check_product<float>(random, Dtype::bf16);
    check_product<float>(random, Dtype::f32);
    check_product<double>(random, Dtype::f64);
  }
}

template <class Real>
void check_weighting(test::Random& random, Dtype dtype) {
  const size_t count = 1 + random.below(200);
  const Real divisor = random.one_of<Real>({1, 0.75});
  std::vector<Real> term = operands<Real>(random, count);
  std::vector<Real> sum = operands<Real>(random, count);
  std::vector<Real> expected = sum;
  for (size_t i = 0; i < count; ++i) {
    expected[i] = std::fma(term[i], static_cast<Real>(0.7), sum[i] / 4) / divisor;
    if (std::isnan(expected[i])) expected[i] = NAN;
  }
  add_weighted(dtype, {0.25, 0.7, divisor}, start_of(term), start_of(sum), count);
  ASSERT_EQ(std::memcmp(start_of(sum), start_of(expected), count * sizeof(Real)), 0);
}

TEST_P(Summing, AWeightedSumHasTheBitsOfAPlainLoop) {
  test::Random random(2);
  for (int round = 0; round < 50; ++round) {
    check_weighting<float>(random, Dtype::f32);
    check_weighting<double>(random, Dtype::f64);
  }
}

}  // namespace
}  // namespace stfs
