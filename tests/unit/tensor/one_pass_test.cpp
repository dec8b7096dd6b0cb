#include "tensor/kernels/one_pass.h"

#include "base/bytes.h"
#include "support/random.h"
#include "support/scalar_twins.h"
#include "tensor/kernels/blocks.h"
#include "tensor/kernels/convert.h"

namespace stfs {
namespace {

STFS_ON_EVERY_TARGET(OnePass);

// Mostly ordinary, but some overflow, underflow or are not numbers.
std::vector<float> random_factors(test::Random& random, size_t count) {
  std::vector<float> factors(count);
  for (float& factor : factors) {
    factor = random.below(40) > 0 ? static_cast<float>(random.between(-300, 300)) / 77
                                  : random.one_of({0.0F, -0.0F, 3e38F, 1e-42F, 1e-7F, 7e4F, NAN});
  }
  return factors;
}

TEST_P(OnePass, EachKernelGivesTheBitsOfTheGeneralRoute) {
  test::Random random(1);
  std::array<size_t, 3> written{};
  for (size_t round = 0; round < 9000; ++round) {
    const size_t kernel = round % 3, count = random.below(300), first = 16 * random.below(5);
    const std::vector<float> factors = random_factors(random, 1200);
    const std::vector<float> levels = random_factors(random, 16);
    const auto factor = [&](size_t start, float constant, uint64_t odds) {
      return Factor{random.below(4) < odds ? &factors[start] : nullptr, constant};
    };
    const Scaling scaling{factor(0, 0, kernel + 1), factor(400, 0.3F, 3),
                          random.one_of({1.0F, 1.0F, 127.0F}), factor(800, -0.0F, 1),
                          random.one_of<uint64_t>({1, 1, 16, 32, 40, 128, 1000})};
    // On the heap and of the exact size, so that a sanitizer sees any read past it.
    const std::string text = random.bytes(std::array{count, (count + 1) / 2, 4 * count}[kernel]);
    const std::vector<std::byte> codes(bytes_of(text).begin(), bytes_of(text).end());
    std::vector<float> values(count);
    std::vector<uint16_t> ours(count), expected(count);
    const one_pass::Output out{random.one_of({Dtype::bf16, Dtype::f16}),
                               reinterpret_cast<std::byte*>(ours.data()), count};
    size_t done = 0;
    if (kernel == 0) {
      convert(Dtype::f8_e4m3, codes.data(), Dtype::f32, reinterpret_cast<std::byte*>(values.data()),
              count);
      done = one_pass::scale_e4m3(codes.data(), scaling, first, out);
    } else if (kernel == 1) {
      const bool is_high_first = random.below(2) == 0;
      StreamDecoder(levels, is_high_first).decode(codes.data(), 0, values);
      done = one_pass::scale_half_bytes(codes.data(), levels.data(), is_high_first, scaling, first,
                                        out);
    } else {
      const unsigned shift = random.below(32), bits = random.one_of<unsigned>({2, 3, 4, 8});
      unpack_across(codes.data(), codes.data(), shift, bits, values);
      done = one_pass::scale_across(codes.data(), shift, bits, scaling, first, out);
    }
    apply_scaling(scaling, first, values);
    // From doubles, since a cast of floats is itself one of the short cuts.
    const std::vector<double> wide(values.begin(), values.end());
    convert(Dtype::f64, reinterpret_cast<const std::byte*>(wide.data()), out.dtype,
            reinterpret_cast<std::byte*>(expected.data()), done);
    std::fill(ours.begin() + static_cast<ptrdiff_t>(done), ours.end(), 0);
    ASSERT_EQ(ours, expected) << "round " << round;
    written[kernel] += done;
  }
  if (HWY_ARCH_X86 && GetParam() <= HWY_AVX2) {
    EXPECT_GT(std::ranges::min(written), 1000);
  }
}

TEST_P(OnePass, Q4KHasTheBitsOfTheGeneralRoute) {
  test::Random random(2);
  size_t written = 0;
  for (size_t round = 0; round < 500; ++round) {
    const std::string blocks = random.bytes(2 * 144);
    std::vector<float> values(512);
    decode_blocks(Dtype::q4_k, bytes_of(blocks).data(), 2, values.data());
    const std::vector<double> wide(values.begin(), values.end());
    std::vector<uint16_t> ours(512), expected(512);
    const one_pass::Output out{random.one_of({Dtype::bf16, Dtype::f16}),
                               reinterpret_cast<std::byte*>(ours.data()), 512};
    const size_t done = one_pass::decode_blocks(Dtype::q4_k, bytes_of(blocks).data(), out);
    convert(Dtype::f64, reinterpret_cast<const std::byte*>(wide.data()), out.dtype,
            reinterpret_cast<std::byte*>(expected.data()), done);
    ASSERT_EQ(ours, expected) << "round " << round;
    written += done;
  }
  EXPECT_EQ(written > 0, HWY_ARCH_X86 && GetParam() <= HWY_AVX2);
}

}  // namespace
}  // namespace stfs
