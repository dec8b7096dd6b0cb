#include "tensor/kernels/difference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace stfs {
namespace {

template <class T>
Bytes bytes_in(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

std::vector<float> random_floats(size_t count, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

Difference difference_of(Dtype a_dtype, Bytes a, Dtype b_dtype, Bytes b) {
  uint64_t gaps_seen = 0;
  const Difference found =
      difference_of(a_dtype, a, b_dtype, b, [&](uint64_t, std::span<const double> gaps) {
        gaps_seen += std::ranges::count_if(gaps, [](double gap) { return gap * gap != 0; });
      });
  EXPECT_EQ(gaps_seen, found.differing);
  return found;
}

void expect_same(const Difference& found, const Difference& expected) {
  EXPECT_EQ(found.count, expected.count);
  EXPECT_EQ(found.differing, expected.differing);
  EXPECT_EQ(found.nonfinite, expected.nonfinite);
  EXPECT_EQ(found.largest_index, expected.largest_index);
  EXPECT_DOUBLE_EQ(static_cast<double>(found.largest), static_cast<double>(expected.largest));
  EXPECT_NEAR(found.cosine().value_or(2), expected.cosine().value_or(2), 1e-12);
  EXPECT_NEAR(found.relative(), expected.relative(), 1e-12);
}

// F64 goes one by one, so it is the scalar twin of the kernel that F32 takes.
TEST(Difference, VectorsAgreeWithSingleNumbers) {
  for (const size_t count : {1, 7, 1023, 1024, 1025, 5000}) {
    const std::vector<float> a = random_floats(count, 1);
    std::vector<float> b = random_floats(count, 2);
    for (size_t i = 1; i < count; i += 3) b[i] = a[i];
    if (count > 3000) b[3000] = INFINITY;
    const std::vector<double> wide(b.begin(), b.end());
    expect_same(difference_of(Dtype::f32, bytes_in(a), Dtype::f32, bytes_in(b)),
                difference_of(Dtype::f32, bytes_in(a), Dtype::f64, bytes_in(wide)));
  }
}

TEST(Difference, PartsAddUpToTheWhole) {
  const std::vector<float> a = random_floats(3000, 3);
  const std::vector<float> b = random_floats(3000, 4);
  for (const size_t cut : {0, 4, 4100, 12000}) {
    Difference sum =
        difference_of(Dtype::f32, bytes_in(a).first(cut), Dtype::f32, bytes_in(b).first(cut));
    sum.append(
        difference_of(Dtype::f32, bytes_in(a).subspan(cut), Dtype::f32, bytes_in(b).subspan(cut)));
    expect_same(sum, difference_of(Dtype::f32, bytes_in(a), Dtype::f32, bytes_in(b)));
    EXPECT_FALSE(sum.has_same_bits);
  }
}

TEST(Difference, TheCosineSurvivesExtremeMagnitudes) {
  for (const double scale : {1e-300, 1e300}) {
    const std::vector<double> a{3 * scale, 4 * scale};
    const std::vector<double> b{4 * scale, 3 * scale};
    const Difference found = difference_of(Dtype::f64, bytes_in(a), Dtype::f64, bytes_in(b));
    EXPECT_DOUBLE_EQ(found.cosine().value_or(0), 24.0 / 25);
  }
}

}  // namespace
}  // namespace stfs
