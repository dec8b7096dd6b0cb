// The two ways in which a sum grows: by another array, and by the product of two matrices.
//
// A value depends on its own operands alone, and is the same on every processor: each step is one
// fused multiply-add, in a fixed order, and every NaN comes out as the same one. The functions own
// no resources, so they may run in `touch_mapping`.
#pragma once

#include <cstddef>

#include "tensor/dtype.h"

namespace stfs {

// sum = (sum * own_factor + term * factor) / divisor
struct Weighting {
  double own_factor = 1;
  double factor = 1;
  double divisor = 1;
};

// `dtype` is F32 or F64. The arrays need not be aligned.
void add_weighted(Dtype dtype, Weighting weighting, const std::byte* term, std::byte* sum,
                  size_t count);

// A right factor is kept in strips of this many columns. Each strip has all its rows side by side,
// so that the kernel reads memory in order.
inline constexpr size_t strip_width = 32;

// Cuts a row-major right factor into strips, for tiles of `dtype`. `strips` starts as zeros, and
// has room for whole strips.
void cut_into_strips(Dtype dtype, const std::byte* factor, size_t rank, size_t columns,
                     std::byte* strips);

// out = in + scale * (left · right). The dot product starts from 0, and runs up the rank.
struct ProductTile {
  Dtype dtype;  // Of `in` and `out`: BF16, F32 or F64. The factors are F32, or F64 for F64.
  size_t rows;
  size_t columns;
  size_t rank;
  double scale;
  const std::byte* left;   // Row-major.
  const std::byte* right;  // In strips.
  size_t first_column;     // Of `right`.
  const std::byte* in;     // It may be `out`.
  size_t in_step;          // From row to row, in elements.
  std::byte* out;
  size_t out_step;
};

void add_product(const ProductTile& tile);

}  // namespace stfs
