#include "tensor/dtype.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/checked.h"
#include "base/text.h"

namespace stfs {
namespace {

struct Facts {
  std::string_view code;
  unsigned bits;
  DtypeKind kind;
  Block block{8 / std::gcd(bits, 8U), bits / std::gcd(bits, 8U)};
};

using enum DtypeKind;

constexpr Facts in_blocks(std::string_view code, uint32_t elements, uint32_t bytes) {
  return {code, 0, blocks, {elements, bytes}};
}

// In the order of the enumeration.
constexpr std::array<Facts, dtype_count> facts{{
    {"F4", 4, floating},           {"F6_E2M3", 6, opaque},        {"F6_E3M2", 6, opaque},
    {"BOOL", 8, boolean},          {"U8", 8, unsigned_integer},   {"I8", 8, signed_integer},
    {"F8_E5M2", 8, floating},      {"F8_E4M3", 8, floating},      {"F8_E8M0", 8, floating},
    {"F8_E4M3FNUZ", 8, floating},  {"F8_E5M2FNUZ", 8, floating},  {"I16", 16, signed_integer},
    {"U16", 16, unsigned_integer}, {"F16", 16, floating},         {"BF16", 16, floating},
    {"I32", 32, signed_integer},   {"U32", 32, unsigned_integer}, {"F32", 32, floating},
    {"I64", 64, signed_integer},   {"U64", 64, unsigned_integer}, {"F64", 64, floating},
    {"C64", 64, complex},          {"C128", 128, complex},        in_blocks("Q1_0", 128, 18),
    in_blocks("Q2_0", 64, 18),     in_blocks("Q4_0", 32, 18),     in_blocks("Q4_1", 32, 20),
    in_blocks("Q5_0", 32, 22),     in_blocks("Q5_1", 32, 24),     in_blocks("Q8_0", 32, 34),
    in_blocks("Q8_1", 32, 36),     in_blocks("Q2_K", 256, 84),    in_blocks("Q3_K", 256, 110),
    in_blocks("Q4_K", 256, 144),   in_blocks("Q5_K", 256, 176),   in_blocks("Q6_K", 256, 210),
    in_blocks("Q8_K", 256, 292),   in_blocks("IQ1_S", 256, 50),   in_blocks("IQ1_M", 256, 56),
    in_blocks("IQ2_XXS", 256, 66), in_blocks("IQ2_XS", 256, 74),  in_blocks("IQ2_S", 256, 82),
    in_blocks("IQ3_XXS", 256, 98), in_blocks("IQ3_S", 256, 110),  in_blocks("IQ4_NL", 32, 18),
    in_blocks("IQ4_XS", 256, 136), in_blocks("TQ1_0", 256, 54),   in_blocks("TQ2_0", 256, 66),
    in_blocks("MXFP4", 32, 17),    in_blocks("NVFP4", 64, 36),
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

Block block_of(Dtype dtype) {
  return facts_of(dtype).block;
}

std::optional<Dtype> dtype_from_code(std::string_view code) {
  for (size_t i = 0; facts[i].kind != blocks; ++i) {
    if (facts[i].code == code) return static_cast<Dtype>(i);
  }
  return std::nullopt;
}

std::optional<Dtype> conversion_target(std::string_view name) {
  if (is_one_of(name, {"f16", "fp16", "float16", "half"})) return Dtype::f16;
  if (is_one_of(name, {"bf16", "bfloat16"})) return Dtype::bf16;
  if (is_one_of(name, {"f32", "fp32", "float32"})) return Dtype::f32;
  if (is_one_of(name, {"f64", "fp64", "float64", "double"})) return Dtype::f64;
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
  const Block block = block_of(dtype);
  if (block.elements == 1) return checked_multiply(elements, block.bytes);
  if (elements % block.elements != 0) return std::nullopt;
  return checked_multiply(elements / block.elements, block.bytes);
}

std::optional<uint64_t> byte_count(Dtype dtype, std::span<const uint64_t> shape) {
  const std::optional<uint64_t> elements = element_count(shape);
  return elements ? byte_count(dtype, *elements) : std::nullopt;
}

}  // namespace stfs
