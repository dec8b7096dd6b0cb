// Short cuts from codes to BF16 or F16, on which a value stays in a register from its decoding to
// its rounding. They give the bits of the general route (dequantise.h, then convert.h), which takes
// a pass for each step.
//
// Each returns how many leading values are done, and leaves the rest to the general route: NaNs, a
// part of a vector, an unusual scaling, any other dtype, and everything on a processor without
// AVX2.
#pragma once

#include "tensor/dtype.h"
#include "tensor/kernels/dequantise.h"

namespace stfs::one_pass {

struct Output {
  Dtype dtype;
  std::byte* bytes;
  size_t count;
};

size_t cast(Dtype from, const std::byte* source, Output out);

// `scaling` and `first` are as for `apply_scaling`.
size_t scale_e4m3(const std::byte* codes, const Scaling& scaling, uint64_t first, Output out);

// Two codes in each byte, which stand for the 16 `levels`.
size_t scale_half_bytes(const std::byte* codes, const float* levels, bool is_high_half_first,
                        const Scaling& scaling, uint64_t first, Output out);

// Whole blocks of one of GGUF's types.
size_t decode_blocks(Dtype type, const std::byte* blocks, Output out);

// One code in each 32-bit word, from bit `shift` on.
size_t scale_across(const std::byte* words, unsigned shift, unsigned bits, const Scaling& scaling,
                    uint64_t first, Output out);

}  // namespace stfs::one_pass
