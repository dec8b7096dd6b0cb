// Gives any rectangle of an Operand as floats, however that is packed and wherever it is stored.
#pragma once

#include <vector>

#include "base/scratch.h"
#include "catalog/quantised/recipe.h"
#include "tensor/kernels/one_pass.h"
#include "view/tiles.h"

namespace stfs::quantised {

class OperandReader {
 public:
  explicit OperandReader(const Operand& operand);

  // The stored elements under a rectangle. They are a copy, so decoding touches no mapping.
  class Tile {
   public:
    Tile(const OperandReader& reader, const Rectangle& numbers);

    // Decodes from this row and column on. Both count in the whole matrix, and lie
    // in the rectangle.
    void decode(uint64_t row, uint64_t column, std::span<float> out) const;

    // Decodes, scales and rounds as many leading values as a kernel of one_pass.h can.
    size_t decode_in_one_pass(uint64_t row, uint64_t column, const Scaling& scaling, uint64_t first,
                              one_pass::Output out) const;

   private:
    const std::byte* stored_row(uint64_t row) const;

    const OperandReader& reader_;
    Rectangle stored_;
    Scratch bytes_;
  };

  void read(const Rectangle& numbers, std::span<float> out) const;
  void prefetch(const Rectangle& numbers) const;

 private:
  Rectangle stored_under(const Rectangle& numbers) const;
  std::optional<Box> box_of(const Rectangle& stored) const;
  void fetch(const Rectangle& stored, MutableBytes out) const;

  Operand operand_;
  Tensor tensor_;
  Dtype number_dtype_;
  // The steps to the next row and to the next column, if those are evenly spaced.
  std::optional<std::pair<int64_t, int64_t>> steps_;
  std::optional<StreamDecoder> stream_;
  std::array<float, 16> half_bytes_{};  // The values of codes that lie down columns of bytes.
};

// A run of a tensor's numbers, in row-major order.
void read_numbers(const Entry& tensor, std::span<float> out, uint64_t first = 0);

}  // namespace stfs::quantised
