// Element types, and the sizes of arrays of them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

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
};

inline constexpr size_t dtype_count = static_cast<size_t>(Dtype::c128) + 1;

enum class DtypeKind : uint8_t {
  boolean,
  unsigned_integer,
  signed_integer,
  floating,
  complex,
  opaque,  // F6: there is no agreed packing, so its values are unknown.
};

std::string_view code_of(Dtype dtype);  // The safetensors code, such as "BF16".
std::optional<Dtype> dtype_from_code(std::string_view code);
unsigned bits_of(Dtype dtype);
DtypeKind kind_of(Dtype dtype);

// Bytes in an element; 0 for the packed 4- and 6-bit types.
inline size_t width_of(Dtype dtype) {
  return bits_of(dtype) / 8;
}

inline bool is_packed(Dtype dtype) {
  return bits_of(dtype) < 8;
}

// Whether each element is one real number that we can read.
inline bool is_real(Dtype dtype) {
  return kind_of(dtype) != DtypeKind::complex && kind_of(dtype) != DtypeKind::opaque;
}

// F16, BF16, F32 and F64: what any real dtype converts to.
inline bool is_conversion_target(Dtype dtype) {
  return kind_of(dtype) == DtypeKind::floating && bits_of(dtype) >= 16;
}

// The target that users call "f16", "bf16", "f32" or "f64".
std::optional<Dtype> conversion_target(std::string_view name);

using Shape = std::vector<uint64_t>;
inline constexpr size_t max_rank = 64;

// These give nothing if the result passes `max_size`, or is not a whole number of bytes.
std::optional<uint64_t> element_count(std::span<const uint64_t> shape);
std::optional<uint64_t> byte_count(Dtype dtype, uint64_t elements);
std::optional<uint64_t> byte_count(Dtype dtype, std::span<const uint64_t> shape);

}  // namespace stfs
