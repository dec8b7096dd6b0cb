// Elements that are sums: of several models' tensors, and of products of two thin matrices.
//
// The tensor is taken for a matrix, and is computed tile by tile (view/tiles.h). A tile reads only
// its own part of each term, its own rows of a left factor, and its own columns of a right factor.
// Each value goes through the same steps whatever the tile, so a slice has the bytes of the whole:
//
//   1. It starts as that of `start`, or of the row that replaces it.
//   2. The addends and then the products are added, in their order (tensor/kernels/sum.h).
//   3. With `magnitudes`, it is scaled with its whole row or column.
//   4. Whoever shows the tensor rounds it, once.
//
// The cache keeps the right factors in the kernel's form, and the scales of step 3.
#pragma once

#include <map>

#include "view/tensor.h"

namespace stfs {

struct Addend {
  Tensor tensor;
  double factor = 1;
};

// scale * left · right, with [rows, rank] and [rank, columns]. Further axes are flattened into the
// second.
struct Product {
  Tensor left;
  Tensor right;
  double scale = 1;
  bool is_stack = false;  // The sum is a stack of matrices, and both factors have its first axis.
};

// More would make a single strip of a right factor too large for the cache.
inline constexpr uint64_t largest_product_rank = 16384;

struct ReplacedRows {
  Tensor rows;
  std::map<uint64_t, uint64_t> sources;  // For a row of the sum, its position in `rows`.
};

// DoRA: each row, or each column, is scaled to have this L2 norm.
struct Magnitudes {
  Tensor norms;
  bool are_of_columns = false;
};

// Every tensor in it has real values, and the shapes fit.
struct Sum {
  Tensor start;
  std::optional<ReplacedRows> replaced;
  std::vector<Addend> addends;
  bool is_mean = false;  // Of the start and the addends.
  std::vector<Product> products;
  std::optional<Magnitudes> magnitudes;
};

// The sum is computed and given as `precision`, which is F32 or F64. Reads no data.
Tensor tensor_of_sum(Sum sum, Dtype precision);

// Null unless the tensor shows a sum's elements.
const Sum* sum_behind(const Tensor& tensor);

// Whether the tensor shows a sum of which something was read, all of that was finite once it was
// rounded, and not all was zero. After an export, this spares computing the sum again to look.
bool has_read_as_sound(const Tensor& tensor);

}  // namespace stfs
