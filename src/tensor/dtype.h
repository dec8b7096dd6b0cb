// Element types, and the sizes of arrays of them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/limits.h"

namespace stfs {

enum class Dtype : uint8_t {
  f4,
  f6_e2m3,
  f6_e3m2,
  boolean,
  u8,
  i8,
  f8_e5m2,
  f8_e4m3,
  f8_e8m0,
  f8_e4m3fnuz,
  f8_e5m2fnuz,
  i16,
  u16,
  f16,
  bf16,
  i32,
  u32,
  f32,
  i64,
  u64,
  f64,
  c64,
  c128,  // PyTorch has it; safetensors does not.
  // The rest are GGUF's block types, under ggml's names.
  q1_0,
  q2_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q8_1,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  q8_k,
  iq1_s,
  iq1_m,
  iq2_xxs,
  iq2_xs,
  iq2_s,
  iq3_xxs,
  iq3_s,
  iq4_nl,
  iq4_xs,
  tq1_0,
  tq2_0,
  mxfp4,
  nvfp4,
};

inline constexpr size_t dtype_count = static_cast<size_t>(Dtype::nvfp4) + 1;

enum class DtypeKind : uint8_t {
  boolean,
  unsigned_integer,
  signed_integer,
  floating,
  complex,
  opaque,  // F6: there is no agreed packing, so its values are unknown.
  blocks,  // Codes share a block with their scales, so no element has bits of its own.
};

// The fewest elements that can be stored apart from the rest, and the bytes that they take.
struct Block {
  uint32_t elements;
  uint32_t bytes;
};

std::string_view code_of(Dtype dtype);                        // Such as "BF16" or "Q4_K".
std::optional<Dtype> dtype_from_code(std::string_view code);  // Never a block type.
unsigned bits_of(Dtype dtype);                                // 0 for a block type.
DtypeKind kind_of(Dtype dtype);
Block block_of(Dtype dtype);

inline bool is_block_type(Dtype dtype) {
  return kind_of(dtype) == DtypeKind::blocks;
}

// Bytes in an element; 0 for the packed types: those of 4 and 6 bits, and the block types.
inline size_t width_of(Dtype dtype) {
  return bits_of(dtype) / 8;
}

inline bool is_packed(Dtype dtype) {
  return bits_of(dtype) < 8;
}

// Whether each element is one real number that can be read by itself.
inline bool is_real(Dtype dtype) {
  const DtypeKind kind = kind_of(dtype);
  return kind != DtypeKind::complex && kind != DtypeKind::opaque && kind != DtypeKind::blocks;
}

// F16, BF16, F32 and F64: what any real dtype converts to.
inline bool is_conversion_target(Dtype dtype) {
  return kind_of(dtype) == DtypeKind::floating && bits_of(dtype) >= 16;
}

// The target that users call "f16", "bf16", "f32" or "f64", or by another name such as "fp16".
// "float" is none of them: it is F32 to torch, and F64 to NumPy.
std::optional<Dtype> conversion_target(std::string_view name);

using Shape = std::vector<uint64_t>;

// These give nothing if the result passes `max_size`, or is not a whole number of blocks.
std::optional<uint64_t> element_count(std::span<const uint64_t> shape);
std::optional<uint64_t> byte_count(Dtype dtype, uint64_t elements);
std::optional<uint64_t> byte_count(Dtype dtype, std::span<const uint64_t> shape);

}  // namespace stfs
