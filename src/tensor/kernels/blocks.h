// The values of GGUF's block types, as float32.
#pragma once

#include <cstddef>
#include <string>

#include "tensor/dtype.h"

namespace stfs {

// Why this block type cannot be decoded here; empty if it can.
std::string why_no_decoder(Dtype type);

// The type must have a decoder, and `count` is in blocks. Nothing needs to be aligned. The call
// owns no resources, so it may run in `touch_mapping`.
void decode_blocks(Dtype type, const std::byte* blocks, size_t count, float* values);

// Q4_K and Q5_K start alike: two scales, and then a scale and a minimum of 6 bits for each of 8
// groups. The last four groups borrow the top two bits of the first four groups' bytes.
inline std::pair<int, int> scale_and_minimum(const uint8_t* block, size_t group) {
  const uint8_t* own = block + 4 + group;
  if (group < 4) return {own[0] & 63, own[4] & 63};
  return {(own[4] & 15) | own[-4] >> 6 << 4, own[4] >> 4 | own[0] >> 6 << 4};
}

// The codes of seven block types are rows of grids, which no formula gives: they are tables inside
// ggml. So ggml's own library decodes them. It is loaded on first use, if it is installed.
inline bool is_grid_type(Dtype type) {
  return type >= Dtype::iq1_s && type <= Dtype::iq3_s;
}

std::string why_no_grid_decoder(Dtype type);
void decode_grid_blocks(Dtype type, const std::byte* blocks, size_t count, float* values);

}  // namespace stfs
