// A view's steps, applied to a tensor. This is arithmetic: no data is read.
#pragma once

#include "tensor/kernels/fold.h"
#include "view/grammar.h"
#include "view/tensor.h"

namespace stfs {

struct ListedPosition {
  int64_t index;
  uint64_t line;
};

// Reads the file of an index such as [@ids.txt].
class ListReader {
 public:
  virtual ~ListReader() = default;
  virtual std::span<const ListedPosition> read(const std::string& path) = 0;
};

// Fails with EINVAL, ERANGE or EFBIG, in words that name the axis and its length. Without `lists`,
// a step that names a file is refused.
Tensor apply_steps(Tensor tensor, std::span<const Step> steps, ListReader* lists = nullptr);

// How many slices along the first axis are files of their own.
uint64_t row_count(const Tensor& tensor);

// The steps .l2 and .amax: the Euclidean norm or the largest magnitude of each run of the last
// axis, as F32. Fails with EINVAL if there is no axis, or the values are not real.
//
// The result keeps the input's layout, less the last axis, so each of its offsets is where a run of
// the input begins. Its Elements give, at any offset, the fold of the run that begins there. Later
// steps change only the layout, as always, and so a slice costs only the runs that it shows.
Tensor reduce_last_axis(Tensor tensor, Fold fold);

}  // namespace stfs
