#include "tensor/kernels/statistics.h"

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "support/random.h"
#include "support/scalar_twins.h"

namespace stfs {
namespace {

Statistics plain_statistics(Dtype dtype, std::string_view bytes) {
  Statistics result;
  std::vector<long double> finite;
  for (; !bytes.empty(); bytes.remove_prefix(width_of(dtype)), ++result.count) {
    uint64_t code = 0;
    std::memcpy(&code, bytes.data(), width_of(dtype));
    const long double value = test::value_of(dtype, code);
    if (std::isfinite(value)) {
      finite.push_back(value);
    } else {
      ++(std::isnan(value) ? result.nan : result.inf);
      if (!result.first_nonfinite) result.first_nonfinite = result.count;
    }
  }
  for (const long double value : finite) {
    result.zeros += value == 0 ? 1 : 0;
    result.min = std::min(result.min, value);
    result.max = std::max(result.max, value);
    result.mean += value;
  }
  result.mean /= std::max<size_t>(finite.size(), 1);
  for (const long double value : finite) {
    result.squared_deviations += (value - result.mean) * (value - result.mean);
  }
  return result;
}

void expect_twin(Dtype dtype, std::string_view bytes) {
  SCOPED_TRACE(std::string(code_of(dtype)) + " of " + std::to_string(bytes.size()) + " bytes");
  const Statistics want = plain_statistics(dtype, bytes);
  const Statistics got = measure(dtype, bytes_of(bytes).data(), want.count);
  const auto exact = [](const Statistics& s) {
    return std::tuple(s.count, s.nan, s.inf, s.zeros, s.first_nonfinite, s.min, s.max);
  };
  EXPECT_EQ(exact(got), exact(want));
  if (want.finite() == 0) return;
  const long double largest = std::max(std::abs(want.min), std::abs(want.max));
  EXPECT_LE(std::abs(got.mean - want.mean), largest * 1e-13L);
  EXPECT_NEAR(got.standard_deviation(), want.standard_deviation(),
              want.standard_deviation() * 1e-9);
}

template <class T>
std::string_view text_in(const std::vector<T>& values) {
  return text_of(std::as_bytes(std::span(values)));
}

STFS_ON_EVERY_TARGET(Measure);

TEST_P(Measure, RandomBitsOfEveryType) {
  test::Random random(1);
  for (size_t i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    if (!is_real(dtype) || is_packed(dtype)) continue;
    for (const size_t count : {0, 1, 5, 2048, 5003}) {
      const std::string bytes = random.bytes(1 + count * width_of(dtype));
      expect_twin(dtype, std::string_view(bytes).substr(1));
    }
  }
}

TEST_P(Measure, ALargeMeanCostsTheDeviationNoDigits) {
  test::Random random(2);
  std::vector<double> values(10'000);
  for (double& value : values) value = 1e9 + static_cast<double>(random.below(1000)) / 8;
  expect_twin(Dtype::f64, text_in(values));
}

TEST_P(Measure, ExtremesNeitherOverflowNorVanish) {
  for (const double size : {1.7e308, 3e-310}) {
    expect_twin(Dtype::f64, text_in(std::vector{size, -size, size, size, 0.0, size / 2}));
  }
  expect_twin(Dtype::f32, text_in(std::vector<float>(3000, NAN)));
  expect_twin(Dtype::f32, text_in(std::vector{1.0F, INFINITY, -INFINITY, -0.0F}));
  expect_twin(Dtype::f32, text_in(std::vector<float>(3000, 0.1F)));
}

TEST(Statistics, ThePeakIsTheLargestMagnitudeOfAnyPosition) {
  for (const auto& [dtype, one, infinity] :
       {std::tuple(Dtype::f16, 0x3c00U, 0x7c00U), std::tuple(Dtype::bf16, 0x3f80U, 0x7f80U),
        std::tuple(Dtype::f32, 0x3f800000U, 0x7f800000U)}) {
    const size_t width = width_of(dtype);
    const uint32_t sign = 1U << (8 * width - 1);
    for (size_t position = 0; position < 75; ++position) {
      const auto peak_with = [&, dtype = dtype](uint32_t bits) {
        std::vector<std::byte> elements(75 * width);
        std::memcpy(&elements[position * width], &bits, width);
        return peak_of(dtype, elements.data(), 75);
      };
      EXPECT_EQ(peak_with(sign), 0);
      EXPECT_GT(peak_with(1), 0);
      EXPECT_EQ(peak_with(sign | one), 1);
      EXPECT_EQ(peak_with(sign | infinity), INFINITY);
      EXPECT_TRUE(std::isnan(peak_with(infinity | 1)));
    }
  }
}

}  // namespace
}  // namespace stfs
