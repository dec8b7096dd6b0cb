#include "tensor/kernels/dequantise.h"

#include "base/bytes.h"
#include "support/random.h"
#include "support/scalar_twins.h"

namespace stfs {
namespace {

STFS_ON_EVERY_TARGET(Dequantise);

unsigned bit_at(std::string_view bytes, uint64_t bit) {
  return static_cast<uint8_t>(bytes[bit / 8]) >> bit % 8 & 1;
}

unsigned code_at(std::string_view bytes, uint64_t first_bit, unsigned bits) {
  unsigned code = 0;
  for (unsigned i = 0; i < bits; ++i) code |= bit_at(bytes, first_bit + i) << i;
  return code;
}

std::vector<float> random_floats(test::Random& random, size_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.between(-20, 20)) / -7;
  return values;
}

TEST_P(Dequantise, AStreamGivesTheValueOfEachCodeFromAnyStart) {
  test::Random random(1);
  for (int round = 0; round < 300; ++round) {
    const auto bits = random.one_of<unsigned>({2, 3, 4, 4, 4, 5, 6, 8});
    const bool is_high_first = bits == 4 && random.below(2) == 0;
    const std::vector<float> values = random_floats(random, size_t{1} << bits);
    const uint64_t first = random.below(40);
    std::vector<float> out(random.below(200));
    // On the heap and of the exact size, so that a sanitizer sees any read past it.
    const std::string stream = random.bytes(((first + out.size()) * bits + 7) / 8);
    const std::vector<std::byte> exact(bytes_of(stream).begin(), bytes_of(stream).end());
    StreamDecoder(values, is_high_first).decode(exact.data(), first, out);
    for (size_t i = 0; i < out.size(); ++i) {
      const uint64_t place = is_high_first ? (first + i) ^ 1 : first + i;
      ASSERT_EQ(out[i], values[code_at(stream, place * bits, bits)]) << bits << " bits, " << i;
    }
  }
}

TEST_P(Dequantise, CodesAreTakenAcrossWordsAtEveryShift) {
  const std::string words = test::Random(2).bytes(4 * 37), next = test::Random(3).bytes(4 * 37);
  for (const unsigned bits : {2, 3, 4, 8}) {
    for (unsigned shift = 0; shift < 32; ++shift) {
      std::vector<float> out(37);
      unpack_across(bytes_of(words).data(), bytes_of(next).data(), shift, bits, out);
      for (size_t i = 0; i < out.size(); ++i) {
        ASSERT_EQ(out[i], code_at(words.substr(4 * i, 4) + next.substr(4 * i, 4), shift, bits));
      }
    }
  }
}

TEST_P(Dequantise, ScalingRoundsAfterEachOperationAndKeepsTheSignOfZero) {
  test::Random random(4);
  for (int round = 0; round < 500; ++round) {
    const std::vector<float> factors = random_floats(random, 600);
    const auto factor = [&](size_t start, float constant) {
      return Factor{random.below(2) == 0 ? &factors[start] : nullptr, constant};
    };
    const Scaling scaling{factor(0, 0), factor(200, 0.3F), random.one_of({1.0F, 127.0F}),
                          factor(400, -0.0F), random.one_of<uint64_t>({1, 5, 16, 32, 1000})};
    const uint64_t first = random.below(70);
    const std::vector<float> codes = random_floats(random, random.below(130));
    std::vector<float> values = codes;
    apply_scaling(scaling, first, values);
    for (size_t i = 0; i < codes.size(); ++i) {
      const uint64_t block = (first + i) / scaling.block_length;
      volatile float expected = (codes[i] - scaling.zero.at(block)) * scaling.scale.at(block);
      expected = expected / scaling.divisor;
      if (scaling.bias.by_block != nullptr) expected = expected + scaling.bias.at(block);
      ASSERT_EQ(std::bit_cast<uint32_t>(values[i]), std::bit_cast<uint32_t>(float{expected}));
    }
  }
}

}  // namespace
}  // namespace stfs
