// A view's steps, applied to a tensor. This is arithmetic: no data is read.
#pragma once

#include "view/grammar.h"
#include "view/tensor.h"

namespace stfs {

// Fails with EINVAL, ERANGE or EFBIG, in words that name the axis and its length.
Tensor apply_steps(Tensor tensor, std::span<const Step> steps);

// How many slices along the first axis are files of their own.
uint64_t row_count(const Tensor& tensor);

}  // namespace stfs
