// Arithmetic on sizes that come from files and names. No result passes `max_size`, so each also
// fits an off_t and a signed stride.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

namespace stfs {

inline constexpr uint64_t max_size = std::numeric_limits<int64_t>::max();

inline std::optional<uint64_t> checked_add(uint64_t a, uint64_t b) {
  uint64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum) || sum > max_size) return std::nullopt;
  return sum;
}

inline std::optional<uint64_t> checked_multiply(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > max_size) return std::nullopt;
  return product;
}

// Whether [offset, offset + length) lies inside [0, size).
constexpr bool fits_inside(uint64_t offset, uint64_t length, uint64_t size) {
  return offset <= size && length <= size - offset;
}

constexpr uint64_t divide_up(uint64_t value, uint64_t unit) {
  return value / unit + (value % unit != 0 ? 1 : 0);
}

constexpr uint64_t round_up(uint64_t value, uint64_t unit) {
  return divide_up(value, unit) * unit;
}

}  // namespace stfs
