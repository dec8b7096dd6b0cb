#include "tensor/kernels/blocks.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/bytes.h"
#include "support/random.h"
#include "support/scalar_twins.h"

namespace stfs {
namespace {

STFS_ON_EVERY_TARGET(Blocks);

// One value at a time, from the description of each layout.
class ScalarBlock {
 public:
  explicit ScalarBlock(std::string_view bytes) : bytes_(bytes) {}

  float value(Dtype type, int i) const {
    using enum Dtype;
    switch (type) {
      case q1_0: return half(0) * (2 * field(2, 1, 1, i) - 1);
      case q2_0: return half(0) * (field(2, 2, 1, i) - 1);
      case q4_0: return half(0) * (field(2, 4, 16, i) - 8);
      case q4_1: return half(0) * field(4, 4, 16, i) + half(2);
      case q5_0: return half(0) * (field(6, 4, 16, i) + 16 * field(2, 1, 1, i) - 16);
      case q5_1: return half(0) * (field(8, 4, 16, i) + 16 * field(4, 1, 1, i)) + half(2);
      case q8_0: return half(0) * signed_byte(2 + i);
      case q2_k:
        return half(80) * field(0, 4, 1, i / 16 * 2) * field(16, 2, 32, i) -
               half(82) * field(0, 4, 1, i / 16 * 2 + 1);
      case q3_k:
        return half(108) * (field(96, 4, 8, i / 16) + 16 * field(104, 2, 4, i / 16) - 32) *
               (field(32, 2, 32, i) + 4 * field(0, 1, 32, i) - 4);
      case q4_k: return with_minimum(i / 32, field(16, 4, 32, i));
      case q5_k: return with_minimum(i / 32, field(48, 4, 32, i) + 16 * field(16, 1, 32, i));
      case q6_k:
        return half(208) * signed_byte(192 + i / 16) *
               (field(0, 4, 64, i) + 16 * field(128, 2, 32, i) - 32);
      case iq4_nl: return half(0) * level(field(2, 4, 16, i));
      case iq4_xs:
        return half(0) * (field(4, 4, 1, i / 32) + 16 * field(2, 2, 1, i / 32) - 32) *
               level(field(8, 4, 16, i));
      case tq1_0:
        return half(52) * (i < 160   ? trit(0, 32, i)
                           : i < 240 ? trit(32, 16, i - 160)
                                     : trit(48, 4, i - 240));
      case tq2_0: return half(64) * (field(0, 2, 32, i) - 1);
      case mxfp4: return std::ldexp(e2m1(field(1, 4, 16, i)), byte(0) - 127);
      case nvfp4: return unsigned_e4m3(byte(i / 16)) * e2m1(field(4, 4, 8, i));
      default: ADD_FAILURE() << "no scalar twin for " << code_of(type); return 0;
    }
  }

 private:
  int byte(int at) const { return static_cast<uint8_t>(bytes_.at(at)); }
  float signed_byte(int at) const { return static_cast<int8_t>(byte(at)); }
  float half(int at) const { return element(Dtype::f16, byte(at) + 256 * byte(at + 1)); }

  float field(int start, int bits, int run, int i) const {
    const int per_run = run * 8 / bits;
    const int holder = byte(start + i / per_run * run + i % run);
    return static_cast<float>(holder >> (i % per_run / run * bits) & ((1 << bits) - 1));
  }

  float with_minimum(int group, float code) const {
    const auto six_bits = [&](int first, int nibble) {
      if (group < 4) return static_cast<float>(byte(first + group) % 64);
      return field(12, 4, 1, 2 * (group - 4) + nibble) + 16 * field(first + group - 4, 2, 1, 3);
    };
    return half(0) * six_bits(4, 0) * code - half(2) * six_bits(8, 1);
  }

  float trit(int start, int run, int i) const {
    int fraction = byte(start + i % run);
    for (int digit = 0; digit < i / run; ++digit) fraction = fraction * 3 % 256;
    return static_cast<float>((fraction * 3 >> 8) - 1);
  }

  static float element(Dtype dtype, int code) {
    return static_cast<float>(test::value_of(dtype, code));
  }
  static float e2m1(float code) {
    return code == 8 ? 0 : element(Dtype::f4, static_cast<int>(code));
  }
  static float unsigned_e4m3(int code) {
    return code == 0x7F ? 0 : code == 0xFF ? 480 : element(Dtype::f8_e4m3, code % 128);
  }
  static float level(float code) {
    constexpr std::array<float, 16> levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                           1,    13,   25,  38,  53,  69,  89,  113};
    return levels.at(static_cast<size_t>(code));
  }

  std::string_view bytes_;
};

void expect_scalar_values(Dtype type, const std::string& blocks) {
  const Block size = block_of(type);
  const size_t count = blocks.size() / size.bytes;
  // On the heap and of the exact size, so that a sanitizer sees any access past them.
  const std::vector<std::byte> exact(bytes_of(blocks).begin(), bytes_of(blocks).end());
  std::vector<float> values(count * size.elements);
  decode_blocks(type, exact.data(), count, values.data());
  for (size_t i = 0; i < values.size(); ++i) {
    const ScalarBlock block(
        std::string_view(blocks).substr(i / size.elements * size.bytes, size.bytes));
    const float expected = block.value(type, static_cast<int>(i % size.elements));
    if (std::isnan(expected) && std::isnan(values[i])) continue;
    ASSERT_EQ(std::bit_cast<uint32_t>(values[i]), std::bit_cast<uint32_t>(expected))
        << code_of(type) << ", value " << i;
  }
}

TEST_P(Blocks, EveryTypeWithAFormulaMeetsItsScalarTwin) {
  size_t tested = 0;
  for (size_t i = 0; i < dtype_count; ++i) {
    const auto type = static_cast<Dtype>(i);
    if (!is_block_type(type) || is_grid_type(type) || !why_no_decoder(type).empty()) continue;
    expect_scalar_values(type, test::Random(i).bytes(size_t{100} * block_of(type).bytes));
    ++tested;
  }
  EXPECT_EQ(tested, 18);
}

TEST_P(Blocks, EveryScaleIsRead) {
  std::string halves, powers, small_floats;
  const std::string codes = test::Random(1).bytes(32);
  for (uint32_t scale = 0; scale < 0x10000; scale += scale % 0x400 < 0x3F0 ? 0x1F : 1) {
    append_bytes(halves, static_cast<uint16_t>(scale));
    halves += codes;
  }
  for (int scale = 0; scale < 256; ++scale) {
    powers.append(1, static_cast<char>(scale)).append(codes, 0, 16);
    small_floats.append(4, static_cast<char>(scale)).append(codes);
  }
  expect_scalar_values(Dtype::q8_0, halves);
  expect_scalar_values(Dtype::mxfp4, powers);
  expect_scalar_values(Dtype::nvfp4, small_floats);
}

TEST(BlockTypes, TheWorkingTypesHaveNoDecoder) {
  EXPECT_THAT(why_no_decoder(Dtype::q8_1), testing::HasSubstr("Q8_1"));
  EXPECT_THAT(why_no_decoder(Dtype::q8_k), testing::HasSubstr("Q8_K"));
}

TEST(BlockTypes, AreNoCodesOfSafetensors) {
  EXPECT_EQ(dtype_from_code("Q4_K"), std::nullopt);
  EXPECT_EQ(byte_count(Dtype::q4_k, 512), 288);
  EXPECT_EQ(byte_count(Dtype::q4_k, 128), std::nullopt);
}

}  // namespace
}  // namespace stfs
