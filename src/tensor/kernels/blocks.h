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

}  // namespace stfs
