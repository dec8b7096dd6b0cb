// NumPy's arrays, whose bytes are inside the pickle. Failures are phrases, as in torch_tensor.h.
#pragma once

#include "format/budget.h"
#include "format/pytorch/torch_tensor.h"

namespace stfs {

bool is_numpy_array(const pickle::Object& object);

// The file gains a storage that holds the array's bytes.
TorchTensor rebuild_numpy_array(const pickle::Object& array, WeightFile& file, Budget& budget);

}  // namespace stfs
