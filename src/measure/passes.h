// Passes over all of a tensor, in bounded memory. Each fails with EINTR soon after it is cancelled.
#pragma once

#include <string>

#include "base/function_ref.h"
#include "content/content.h"
#include "tensor/kernels/statistics.h"
#include "view/tensor.h"

namespace stfs {

std::string sha256_of(const Tensor& tensor);

// The same numbers, in the order that is cheapest to read.
Tensor in_storage_order(Tensor tensor);

// Whether the tensor shows each stored element so often that `statistics_of` is far cheaper than
// reading it through.
bool repeats_elements(const Tensor& tensor);

// Whether the strides of both overlap, and go the same way over the same bytes.
bool overlap_identically(const Tensor& a, const Tensor& b);

// Of the tensor's Numbers. It works in parallel, and the result does not depend on the number of
// threads. The sightings count in storage order; the calls below make positions of them.
Statistics statistics_of(const Tensor& tensor);

// Statistics are taken in storage order, but "first" is meant in the tensor's own order below, as
// by NumPy's argmax.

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
