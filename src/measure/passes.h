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

// Of the tensor's Numbers. It works in parallel, and the result does not depend on the number of
// threads. The sightings count in storage order; extreme_positions.h makes positions of them.
Statistics statistics_of(const Tensor& tensor);

}  // namespace stfs
