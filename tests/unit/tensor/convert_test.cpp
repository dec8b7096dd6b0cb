#include "tensor/kernels/convert.h"

#include <cmath>
#include <numeric>

#include "base/bytes.h"
#include "support/random.h"
#include "support/scalar_twins.h"

namespace stfs {
namespace {

using test::nearest_code;
using test::value_of;

constexpr std::array targets{Dtype::f16, Dtype::bf16, Dtype::f32, Dtype::f64};

// Both sides are unaligned, and the output is fenced.
void expect_twin(Dtype from, const std::vector<uint64_t>& codes) {
  const size_t width = std::max<size_t>(width_of(from), 1);
  std::vector<std::byte> source(1 + codes.size() * width);
  for (size_t i = 0; i < codes.size(); ++i) std::memcpy(&source[1 + i * width], &codes[i], width);

  for (const Dtype to : targets) {
    constexpr std::byte fence{0xA5};
    std::vector<std::byte> out(2 + codes.size() * width_of(to), fence);
    convert(from, source.data() + 1, to, &out[1], codes.size());
    ASSERT_TRUE(out.front() == fence && out.back() == fence);
    for (size_t i = 0; i < codes.size(); ++i) {
      uint64_t got = 0;
      std::memcpy(&got, &out[1 + i * width_of(to)], width_of(to));
      const long double value = value_of(from, codes[i]);
      if (std::isnan(value) ? std::isnan(value_of(to, got)) : got == nearest_code(to, value)) {
        continue;
      }
      FAIL() << code_of(from) << " 0x" << std::hex << codes[i] << " to " << code_of(to)
             << " gave 0x" << got << ", not 0x" << nearest_code(to, value);
    }
  }
}

STFS_ON_EVERY_TARGET(Convert);

TEST(ScalarTwin, AgreesWithKnownValues) {
  EXPECT_EQ(value_of(Dtype::f8_e4m3, 0x7E), 448);
  EXPECT_EQ(value_of(Dtype::f8_e4m3fnuz, 0x7F), 240);
  EXPECT_EQ(value_of(Dtype::f8_e5m2fnuz, 0xFF), -57344);
  EXPECT_EQ(value_of(Dtype::f4, 7), 6);
  EXPECT_EQ(nearest_code(Dtype::f16, 65519.99L), 0x7BFF);
  EXPECT_EQ(nearest_code(Dtype::f16, 65520), 0x7C00);
  EXPECT_EQ(nearest_code(Dtype::f16, 0x1p-25L), 0);
  EXPECT_EQ(nearest_code(Dtype::bf16, 257), 0x4380);
  EXPECT_EQ(nearest_code(Dtype::bf16, 259), 0x4382);
  EXPECT_EQ(nearest_code(Dtype::f32, 0.1), std::bit_cast<uint32_t>(0.1F));
}

TEST_P(Convert, EveryPatternOfEverySmallType) {
  for (size_t i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    if (!is_real(dtype) || bits_of(dtype) > 16) continue;
    std::vector<uint64_t> codes(size_t{1} << bits_of(dtype));
    std::iota(codes.begin(), codes.end(), 0);
    expect_twin(dtype, codes);
  }
}

// A value one step from a tie is where rounding twice goes wrong.
TEST_P(Convert, TiesAndTheirNeighboursInWideFloats) {
  test::Random random(1);
  for (const Dtype from : {Dtype::f32, Dtype::f64}) {
    std::vector<uint64_t> codes;
    for (const Dtype narrow : {Dtype::f16, Dtype::bf16, Dtype::f32}) {
      const uint64_t largest = nearest_code(narrow, INFINITY) - 1;
      for (uint64_t i = 0; i < 3000; ++i) {
        const uint64_t low = i < 300 ? i : i < 310 ? largest - i % 10 : random.below(largest);
        const long double step = low == largest ? value_of(narrow, low) - value_of(narrow, low - 1)
                                                : value_of(narrow, low + 1) - value_of(narrow, low);
        const long double sign = random.below(2) == 0 ? 1 : -1;
        const uint64_t tie = nearest_code(from, sign * (value_of(narrow, low) + step / 2));
        codes.insert(codes.end(), {tie - 1, tie, tie + 1, random.bits()});
      }
    }
    const uint64_t infinite = nearest_code(from, INFINITY);
    codes.insert(codes.end(), {0, 1, infinite - 1, infinite, infinite + 1, UINT64_MAX});
    expect_twin(from, codes);
  }
}

TEST_P(Convert, TiesAndTheirNeighboursInWideIntegers) {
  test::Random random(2);
  std::vector<uint64_t> codes;
  for (int top = 0; top < 64; ++top) {
    for (int half = 0; half <= top; ++half) {
      for (const uint64_t odd : {0, 2}) {
        const uint64_t tie = (uint64_t{1} << top) | ((1 + odd) << half);
        codes.insert(codes.end(), {tie - 1, tie, tie + 1, -tie - 1, -tie, 1 - tie, random.bits()});
      }
    }
  }
  for (const Dtype from : {Dtype::i32, Dtype::u32, Dtype::i64, Dtype::u64})
    expect_twin(from, codes);
}

TEST_P(Convert, AnyLength) {
  test::Random random(3);
  for (const size_t count : {0, 1, 7, 255, 256, 257, 513}) {
    std::vector<uint64_t> codes(count);
    for (uint64_t& code : codes) code = random.bits();
    expect_twin(Dtype::bf16, codes);
    expect_twin(Dtype::f64, codes);
  }
}

}  // namespace
}  // namespace stfs
