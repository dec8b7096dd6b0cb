// The two halves of every quantisation scheme: codes are unpacked to floats, and floats are scaled.
// Nothing needs to be aligned.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace stfs {

// Turns a stream of codes, laid end to end from the lowest bit, into their values.
class StreamDecoder {
 public:
  // `values` has a value for each possible code, of which there are 4 to 256.
  StreamDecoder(std::span<const float> values, bool is_high_half_first);

  // Decodes `out.size()` codes, from number `first` on. Reads only the bytes that hold those codes.
  void decode(const std::byte* stream, uint64_t first, std::span<float> out) const;

  const float* values() const { return values_.data(); }

 private:
  float value_at(const std::byte* stream, uint64_t position) const;

  unsigned bits_;
  bool is_high_half_first_;
  std::array<float, 256> values_;
  std::array<std::array<float, 2>, 256> pairs_;  // For 4 bits: both values of each byte.
};

// Takes one code from each 32-bit word of `words`, starting at bit `shift`. If the code passes the
// word's end, the rest is in the same place of `next_words`.
void unpack_across(const std::byte* words, const std::byte* next_words, unsigned shift,
                   unsigned bits, std::span<float> out);

// One number for each block of values, or one for all of them.
struct Factor {
  const float* by_block = nullptr;
  float constant = 0;

  float at(uint64_t block) const { return by_block != nullptr ? by_block[block] : constant; }
};

struct Scaling {
  Factor zero;
  Factor scale;
  float divisor = 1;
  Factor bias{nullptr, -0.0F};  // Adding -0 changes nothing, not even a zero's sign.
  uint64_t block_length = 1;
};

// Makes each value (value - zero) * scale / divisor + bias, rounding after each operation.
// `first` is the position of values[0], counted from the start of block 0.
void apply_scaling(const Scaling& scaling, uint64_t first, std::span<float> values);

}  // namespace stfs
