// NumPy's .npy format.
#pragma once

#include "content/content.h"
#include "view/tensor.h"

namespace stfs {

// The array that a .npy file of `tensor` holds: types that NumPy lacks are widened to F32.
Tensor widen_for_numpy(Tensor tensor);

ContentPtr make_npy(const Tensor& tensor);

}  // namespace stfs
