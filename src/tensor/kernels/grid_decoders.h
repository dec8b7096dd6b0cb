// The codes of seven block types are rows of grids, which no formula gives: they are tables inside
// ggml. So ggml's own library decodes them. It is loaded on first use, if it is installed.
#pragma once

#include <cstddef>
#include <string>

#include "tensor/dtype.h"

namespace stfs {

inline bool is_grid_type(Dtype type) {
  return type >= Dtype::iq1_s && type <= Dtype::iq3_s;
}

// As in blocks.h.
std::string why_no_grid_decoder(Dtype type);
void decode_grid_blocks(Dtype type, const std::byte* blocks, size_t count, float* values);

}  // namespace stfs
