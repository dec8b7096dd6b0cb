// How a quantised weight's real values are computed. Every scheme fills in a Recipe, and no scheme
// has a decoder of its own.
//
// The codes form a matrix, in the order in which they are stored. It is cut into blocks, and each
// block has one number in the matrices of scales, zero points and biases:
//
//     value[r,c] = (code[r,c] - zero[R,C]) * scale[R,C] / divisor + bias[R,C]
//     R = r / block_rows, or groups[r]          C = c / block_columns
//
//   Scheme       Matrix      Block        Codes
//   Block FP8    [out,in]    128 x 128    F8, one to an element
//   Packed int4  [out,in]    1 x group    A stream along each row
//   GPTQ         [in,out]    group x 1    A stream down each column
//   NF4          [1,out*in]  1 x 64       A stream, and a codebook
//
// A weight that is shown the other way round gets a transposed Layout, like any other tensor.
#pragma once

#include "catalog/entry.h"

namespace stfs::quantised {

// A stream is unsigned codes of a few bits, laid end to end from the lowest bit.
enum class Packing : uint8_t {
  none,             // Each element is one number.
  along_rows,       // Each row is a stream.
  high_half_first,  // Likewise, of 4 bits, but each byte has its halves the other way round.
  even_then_odd,    // Likewise, but each 32-bit word holds its codes 0, 2, 4, 6, 1, 3, 5, 7.
  down_columns,     // Each column of 32-bit words, or of bytes with 4-bit codes, is a stream.
};

// A matrix of numbers, and the tensor that holds them. The entries belong to the catalog.
struct Operand {
  const Entry* tensor = nullptr;  // Null if the scheme has no such matrix.
  uint64_t row_length = 1;        // In the tensor's own elements.
  Packing packing = Packing::none;
  uint8_t bits = 0;                 // Of a code in a stream.
  std::optional<Dtype> read_as;     // What a code or a byte is, if not an unsigned integer.
  bool is_less_one = false;         // As GPTQ v1 stores its zero points.
  bool is_transposed = false;       // The matrix is the tensor's transposition.
  const Entry* codebook = nullptr;  // The value of each code.
};

// Whoever makes a recipe has checked that its operands are large enough. Only the numbers in
// `groups` are checked later, as they are read.
struct Recipe {
  // A stack of matrices is read as one tall matrix, but no block spans two of them.
  uint64_t rows = 1;  // Of each matrix.
  uint64_t columns = 1;
  uint64_t block_rows = 1;
  uint64_t block_columns = 1;
  bool matrices_share_scales = false;

  Operand codes, scales, zeros, biases;
  // The group of each row. If all groups are -1, `block_rows` is used instead, unless that is 0,
  // which means unknown.
  const Entry* groups = nullptr;
  uint64_t group_count = 0;

  float zero = 0;   // Added to the zero points, if there are any.
  float scale = 1;  // These two stand in for a matrix that the scheme does not have.
  float bias = -0.0F;
  float divisor = 1;
  const Entry* global_scale = nullptr;  // One number, which is applied to the scales first.
  bool global_scale_divides = false;
  bool scales_divide = false;           // The values are code / scale, with no other factor.
  const Entry* row_divisors = nullptr;  // One for each row, in place of `divisor`.
};

// The values that a recipe gives, as F32.
ElementsPtr real_values_of(const Recipe& recipe);

}  // namespace stfs::quantised
