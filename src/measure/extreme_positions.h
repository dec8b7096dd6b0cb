// Where a tensor first has its extremes and its NaNs. Statistics are taken in storage order, but
// "first" is meant in the tensor's own order, as by NumPy's argmax.
#pragma once

#include "tensor/kernels/statistics.h"
#include "view/tensor.h"

namespace stfs {

// The position of a number that a pass with the axes in this order met at `index`.
Shape position_in_pass(uint64_t index, const Tensor& tensor, const AxisOrder& order);

struct Extremes {
  Shape min_at;
  Shape max_at;
};

// The tensor must be real and have a finite value. `statistics` are what `statistics_of` gave.
Extremes locate_extremes(const Statistics& statistics, const Tensor& tensor);
// The same for statistics from a pass over every element, with the axes in this order.
Extremes locate_extremes(const Statistics& statistics, const Tensor& tensor,
                         const AxisOrder& order);

// Corrects `first_nonfinite` after a pass in storage order. That may take another pass.
void locate_first_nonfinite(Statistics& statistics, const Tensor& tensor);

}  // namespace stfs
