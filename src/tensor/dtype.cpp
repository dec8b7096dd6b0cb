#include "tensor/dtype.h"

#include <algorithm>
#include <array>

#include "base/checked.h"

namespace stfs {
namespace {

struct Facts {
  std::string_view code;
  unsigned bits;
  DtypeKind kind;
};

using enum DtypeKind;

// In the order of the enumeration.
constexpr std::array<Facts, dtype_count> facts{{
    {"F4", 4, floating},           {"F6_E2M3", 6, opaque},        {"F6_E3M2", 6, opaque},
    {"BOOL", 8, boolean},          {"U8", 8, unsigned_integer},   {"I8", 8, signed_integer},
    {"F8_E5M2", 8, floating},      {"F8_E4M3", 8, floating},      {"F8_E8M0", 8, floating},
    {"F8_E4M3FNUZ", 8, floating},  {"F8_E5M2FNUZ", 8, floating},  {"I16", 16, signed_integer},
    {"U16", 16, unsigned_integer}, {"F16", 16, floating},         {"BF16", 16, floating},
    {"I32", 32, signed_integer},   {"U32", 32, unsigned_integer}, {"F32", 32, floating},
    {"I64", 64, signed_integer},   {"U64", 64, unsigned_integer}, {"F64", 64, floating},
    {"C64", 64, complex},          {"C128", 128, complex},
}};

const Facts& facts_of(Dtype dtype) {
  return facts[static_cast<size_t>(dtype)];
}

}  // namespace

std::string_view code_of(Dtype dtype) {
  return facts_of(dtype).code;
}

unsigned bits_of(Dtype dtype) {
  return facts_of(dtype).bits;
}

DtypeKind kind_of(Dtype dtype) {
  return facts_of(dtype).kind;
}

std::optional<Dtype> dtype_from_code(std::string_view code) {
  for (size_t i = 0; i < facts.size(); ++i) {
    if (facts[i].code == code) return static_cast<Dtype>(i);
  }
  return std::nullopt;
}

std::optional<Dtype> conversion_target(std::string_view name) {
  if (name == "f16") return Dtype::f16;
  if (name == "bf16") return Dtype::bf16;
  if (name == "f32") return Dtype::f32;
  if (name == "f64") return Dtype::f64;
  return std::nullopt;
}

std::optional<uint64_t> element_count(std::span<const uint64_t> shape) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  uint64_t count = 1;
  for (const uint64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count) || count > max_size) return std::nullopt;
  }
  return count;
}

std::optional<uint64_t> byte_count(Dtype dtype, uint64_t elements) {
  const __uint128_t bits = __uint128_t{elements} * bits_of(dtype);
  if (bits % 8 != 0 || bits / 8 > max_size) return std::nullopt;
  return static_cast<uint64_t>(bits / 8);
}

std::optional<uint64_t> byte_count(Dtype dtype, std::span<const uint64_t> shape) {
  const std::optional<uint64_t> elements = element_count(shape);
  return elements ? byte_count(dtype, *elements) : std::nullopt;
}

}  // namespace stfs
