// Layouts that show a stored element many times. With strides of zero (torch's `expand`) or strides
// that overlap (`unfold`), a few bytes can stand for a terabyte. A pass that needs no order should
// cost what is stored, not what is shown.
#pragma once

#include "tensor/kernels/statistics.h"
#include "view/tensor.h"

namespace stfs {

Tensor without_broadcasts(Tensor tensor);

// The stored elements from the first that `tensor` shows to the last, as a vector. Gives nothing
// unless that is much shorter than the tensor, and every axis is one run forwards.
std::optional<Tensor> stored_range(const Tensor& tensor);

// The statistics of the Numbers of a tensor without broadcasts, from those of its stored range.
// Each of their sightings is the row-major index of the first element that has the value.
Statistics statistics_by_weight(const Tensor& tensor, const Tensor& range);

}  // namespace stfs
