#include "tensor/kernels/encoding.h"

#include <algorithm>

#include "support/random.h"
#include "support/scalar_twins.h"
#include "support/stored_array.h"

namespace stfs {
namespace {

using test::bytes_from;

STFS_ON_EVERY_TARGET(SwapBytes);

TEST_P(SwapBytes, ReversesElementsAndTheHalvesOfComplexOnes) {
  const std::pair<Dtype, ptrdiff_t> groups[] = {{Dtype::u8, 1},  {Dtype::bf16, 2},
                                                {Dtype::i32, 4}, {Dtype::f64, 8},
                                                {Dtype::c64, 4}, {Dtype::c128, 8}};
  for (const auto& [dtype, group] : groups) {
    std::string bytes = test::Random(1).bytes(37 * width_of(dtype));
    std::string expected = bytes;
    for (auto at = expected.begin(); at != expected.end(); at += group)
      std::reverse(at, at + group);
    swap_bytes(dtype, mutable_bytes_of(bytes));
    EXPECT_EQ(bytes, expected) << code_of(dtype);
  }
}

TEST(Decode, NegatesAndConjugates) {
  const auto decoded = [](Encoding encoding, Dtype dtype, std::string bytes) {
    decode(encoding, dtype, mutable_bytes_of(bytes));
    return bytes;
  };
  const std::string pair = bytes_from({1.0F, 2.0F});
  EXPECT_EQ(decoded({.negated = true}, Dtype::f32, pair), bytes_from({-1.0F, -2.0F}));
  EXPECT_EQ(decoded({.conjugated = true}, Dtype::f32, pair), pair);
  EXPECT_EQ(decoded({.conjugated = true}, Dtype::c64, pair), bytes_from({1.0F, -2.0F}));
  EXPECT_EQ(decoded({.negated = true, .conjugated = true}, Dtype::c64, pair),
            bytes_from({-1.0F, 2.0F}));
  EXPECT_EQ(decoded({.big_endian = true, .negated = true}, Dtype::i16, {"\1\2", 2}),
            bytes_from<int16_t>({-0x102}));
}

}  // namespace
}  // namespace stfs
