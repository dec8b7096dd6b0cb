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

// The statistics of a tensor's Numbers, from those of its stored range.
Statistics statistics_by_weight(const Tensor& tensor, const Tensor& range);

// The row-major index of the first element of a real tensor that has this value.
uint64_t first_by_weight(long double value, const Tensor& tensor, const Tensor& range);

}  // namespace stfs
