// NumPy's arrays and scalars, whose bytes are inside the pickle. Failures are phrases, as in
// torch_tensor.h.
#pragma once

#include "format/pickle/budget.h"
#include "format/pytorch/torch_tensor.h"

namespace stfs {

bool is_numpy_array(pickle::Value callable);

// The file gains a storage that holds the array's bytes.
TorchTensor rebuild_numpy_array(const pickle::Object& array, WeightFile& file, Budget& budget);

// As text, if this is a scalar of a real dtype.
std::optional<std::string> numpy_scalar(pickle::Value value);

}  // namespace stfs
